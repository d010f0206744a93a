"""Finds which photos of a set overlap, and how: SIFT matches and a homography for each pair."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.geometry import get_size
from dehazing.imaging.pixels import downscale_image, to_float, to_luma

type FlannParameters = dict[str, bool | int | float | str]

DETECTION_PIXELS = 512 * 384
CONTRAST_THRESHOLD = 0.005  # Far below SIFT's default, because haze reduces contrast.
DESCRIPTOR_LENGTH = 128
MAX_KEYPOINTS = 800  # Per photo.
REGIONS_PER_SIDE = 8  # The keypoints are spread over a grid of regions.

INDEXED_KEYPOINTS = 300  # Per photo, in the search for candidate pairs.
NEIGHBOURS_PER_KEYPOINT = 4
CANDIDATES_PER_PHOTO = 12
KD_TREE_PARAMETERS: FlannParameters = {"algorithm": 1, "trees": 2}
SEARCH_PARAMETERS: FlannParameters = {"checks": 16}

MAX_DISTANCE_RATIO = 0.75  # Lowe's ratio test.
MIN_MATCHES = 6  # For a similarity. A homography needs twice as many.
MAX_REPROJECTION_ERROR = 2.0  # Pixels.
MIN_SIMILARITY_INLIER_RATIO = 0.85  # Relative to the homography's inliers.


class Keypoints(NamedTuple):
    """A photo's SIFT keypoints, in order of priority.

    Attributes:
        positions: N×2 float32 x and y, in the pixels of a downscaled copy.
        descriptors: N×128 uint8.
        size: The width and height of that copy.
    """

    positions: np.ndarray
    descriptors: np.ndarray
    size: np.ndarray


class Overlap(NamedTuple):
    """Two photos' indices, and the 3×3 matrix from the first's coordinates to the second's.

    Coordinates are fractions of a photo's width and height.
    """

    first: int
    second: int
    homography: np.ndarray


def find_keypoints(image: np.ndarray) -> Keypoints:
    """Return at most MAX_KEYPOINTS keypoints of an H×W×3 `image` of any supported dtype."""
    luma = to_luma(to_float(downscale_image(image, DETECTION_PIXELS)))
    luma = cv2.normalize(luma, luma, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    sift = cv2.SIFT.create(contrastThreshold=CONTRAST_THRESHOLD)
    points, descriptors = sift.detectAndCompute(luma, None)
    size = np.array(get_size(luma))
    if not points:
        no_descriptors = np.empty((0, DESCRIPTOR_LENGTH), np.uint8)
        return Keypoints(np.empty((0, 2), np.float32), no_descriptors, size)
    positions = np.array([point.pt for point in points], np.float32) + 0.5
    responses = np.array([point.response for point in points])
    indices = _select_spread_keypoints(positions / size, responses)
    return Keypoints(positions[indices], descriptors[indices].astype(np.uint8), size)


def find_homography(first: Keypoints, second: Keypoints) -> np.ndarray | None:
    """Return the 3×3 matrix of an `Overlap`, or None if too few keypoints match."""
    if min(len(first.positions), len(second.positions)) < MIN_MATCHES:
        return None
    nearest_pairs = cv2.BFMatcher().knnMatch(
        first.descriptors.astype(np.float32), second.descriptors.astype(np.float32), 2
    )
    matches = [
        best
        for best, second_best in nearest_pairs
        if best.distance < MAX_DISTANCE_RATIO * second_best.distance
    ]
    if len({match.trainIdx for match in matches}) < MIN_MATCHES:
        return None
    source = first.positions[[match.queryIdx for match in matches]]
    target = second.positions[[match.trainIdx for match in matches]]
    pixel_matrix = _fit_transform(source, target)
    if pixel_matrix is None:
        return None
    return np.diag([*1 / second.size, 1]) @ pixel_matrix * [*first.size, 1]


def find_candidate_pairs(photos: Sequence[Keypoints]) -> list[tuple[int, int]]:
    """Return the sorted pairs of indices whose keypoints are most similar.

    There are about CANDIDATES_PER_PHOTO for each photo. One nearest-neighbour index of all the
    keypoints replaces a comparison of every pair.
    """
    descriptors = {
        index: keypoints.descriptors[:INDEXED_KEYPOINTS]
        for index, keypoints in enumerate(photos)
        if len(keypoints.positions) >= MIN_MATCHES
    }
    if len(descriptors) <= CANDIDATES_PER_PHOTO:
        return list(itertools.combinations(descriptors, 2))
    photo_indices = np.repeat(list(descriptors), [len(rows) for rows in descriptors.values()])
    all_descriptors = np.vstack(list(descriptors.values()), dtype=np.float32)
    cv2.setRNGSeed(0)  # The trees are random, and a run must be reproducible.
    search_index = cv2.flann.Index(all_descriptors, KD_TREE_PARAMETERS)
    pairs = set(itertools.pairwise(descriptors))
    for index, queries in descriptors.items():
        neighbours, _ = search_index.knnSearch(
            queries.astype(np.float32), 1 + NEIGHBOURS_PER_KEYPOINT, params=SEARCH_PARAMETERS
        )
        votes = collections.Counter(map(int, photo_indices[neighbours.astype(int)].flat))
        for other_index, _ in votes.most_common(1 + CANDIDATES_PER_PHOTO):
            if other_index != index:
                pairs.add((min(index, other_index), max(index, other_index)))
    return sorted(pairs)


def _fit_transform(source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """Return a 3×3 similarity if one fits, and otherwise a homography or None.

    A homography extrapolates badly from a thin strip of matches.
    """
    similarity, similarity_inliers = cv2.estimateAffinePartial2D(
        source, target, None, cv2.RANSAC, MAX_REPROJECTION_ERROR
    )
    homography, homography_inliers = cv2.findHomography(
        source, target, cv2.USAC_MAGSAC, MAX_REPROJECTION_ERROR
    )
    inlier_count = 0 if homography is None else homography_inliers.sum()
    min_similarity_count = max(MIN_MATCHES, MIN_SIMILARITY_INLIER_RATIO * inlier_count)
    if similarity is not None and similarity_inliers.sum() >= min_similarity_count:
        return np.vstack([similarity, [0, 0, 1]])
    return homography if inlier_count >= 2 * MIN_MATCHES else None


def _select_spread_keypoints(positions: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Return the indices of each region's strongest keypoints, for N×2 `positions` in [0, 1).

    The globally strongest would miss an overlap in the haziest part of the photo.
    """
    order = responses.argsort()[::-1]
    regions = (REGIONS_PER_SIDE * positions[order]).astype(int) @ [1, REGIONS_PER_SIDE]
    ranks = np.empty(len(order), int)
    for region in np.unique(regions):
        ranks[regions == region] = np.arange(np.sum(regions == region))
    return order[ranks.argsort(kind="stable")[:MAX_KEYPOINTS]]
