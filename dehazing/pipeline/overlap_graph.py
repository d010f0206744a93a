"""The overlaps of a photo set as a sparse graph, and a feathered blend of grids across it.

All the photos of one view overlap each other, so their pairs are quadratic in number. They form a
group instead: each is registered to the group's anchor alone, and only anchors are matched with
other groups.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from dehazing.imaging.pixels import to_luma
from dehazing.pipeline.overlaps import Keypoints, Overlap, find_candidate_pairs, find_homography

GRID_SIDE = 112  # Cells, of every grid.
MAX_GROUP_SHIFT = 8  # Cells, between a corner of a photo and the same corner of its anchor.
RECENT_ANCHORS = 3  # This many views may alternate without a search.
MIN_OVERLAP = 0.02  # Of a photo's area.
MIN_CORRELATION = 0.8  # Below this, the keypoints were mismatched.
MAX_TRANSITIVE_NEIGHBOURS = 24  # Of one photo, whose pairs are tested for direct overlaps.
MIN_COVERAGE = 0.99  # Of a shared cell, that lies inside the second photo.
_CORNERS = np.array([[[0, 0], [0, 1], [1, 0], [1, 1]]], float)
_CENTRES = (np.arange(GRID_SIDE, dtype=np.float32) + 0.5) / GRID_SIDE
_FEATHER = np.outer(*[np.minimum(_CENTRES, 1 - _CENTRES)] * 2)[..., None]

type PairMatcher = Callable[[int, int], Overlap | None]


class OverlapGraph:
    """The overlaps between photos, which are identified by their indices.

    Each of `cell_colours` is a GRID_SIDE×GRID_SIDE×3 float32 thumbnail in [0, 1].

    Attributes:
        overlaps: Each photo's overlap with its anchor, and then the overlaps between anchors.
        weights: For each overlap, the number of pairs of photos that it represents.
    """

    def __init__(self, keypoints: Sequence[Keypoints], cell_colours: Sequence[np.ndarray]) -> None:
        self._keypoints = keypoints
        self._lumas = [to_luma(colours) for colours in cell_colours]
        match_pair = functools.cache(self._match_pair)
        find_candidates = functools.cache(self._find_candidates)
        # Photos of one view are mostly close in order. Only their anchor then enters the search.
        anchors, pairs = _pair_with_recent_anchors(len(keypoints), match_pair)
        pairs += find_candidates(tuple(anchors))
        self._groups = _group_by_view(len(keypoints), pairs, match_pair)
        matches = itertools.starmap(match_pair, find_candidates(tuple(self._groups)))
        anchor_overlaps = [overlap for overlap in matches if overlap]
        anchor_overlaps += filter(self._is_valid_overlap, _propose_transitive(anchor_overlaps))
        self._neighbours = _index_homographies(anchor_overlaps)
        self.overlaps = [*itertools.chain.from_iterable(self._groups.values()), *anchor_overlaps]
        sizes = {anchor: 1 + len(members) for anchor, members in self._groups.items()}
        self.weights = [sizes[first] * sizes.get(second, 1) for first, second, _ in self.overlaps]

    def blend_grids(self, grids: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each photo's grid, averaged with the grids that overlap it.

        Each is GRID_SIDE×GRID_SIDE×C float32. A photo's weight falls towards its edges.
        """
        sums = {anchor: self._sum_group(anchor, grids) for anchor in self._groups}
        blended = list(grids)
        for anchor, members in self._groups.items():
            total = sums[anchor].copy()
            for neighbour, homography in self._neighbours[anchor].items():
                total += _warp_grid(
                    sums[neighbour], homography, MAX_GROUP_SHIFT, cv2.BORDER_CONSTANT
                )
            for _, index, homography in [Overlap(anchor, anchor, np.eye(3)), *members]:
                channels = _warp_grid(total, np.linalg.inv(homography))
                blended[index] = channels[..., :-1] / channels[..., -1:]
        return blended

    def _sum_group(self, anchor: int, grids: Sequence[np.ndarray]) -> np.ndarray:
        """Return the sum of the group's weighted grids, with the weights as a last channel.

        It is in the anchor's frame, with a margin of MAX_GROUP_SHIFT cells that holds every member.
        """

        def weigh_grid(index: int, homography: np.ndarray) -> np.ndarray:
            weights = _warp_grid(_FEATHER, homography, MAX_GROUP_SHIFT, cv2.BORDER_CONSTANT)[
                ..., None
            ]
            return np.dstack(
                [weights * _warp_grid(grids[index], homography, MAX_GROUP_SHIFT), weights]
            )

        total = weigh_grid(anchor, np.eye(3))
        for _, member, homography in self._groups[anchor]:
            total += weigh_grid(member, homography)
        return total

    def _match_pair(self, first: int, second: int) -> Overlap | None:
        homography = find_homography(self._keypoints[first], self._keypoints[second])
        if homography is None:
            return None
        overlap = Overlap(first, second, homography)
        return overlap if self._is_valid_overlap(overlap) else None

    def _find_candidates(self, indices: tuple[int, ...]) -> list[tuple[int, int]]:
        """Return the pairs among `indices` that are likely to overlap."""
        pairs = find_candidate_pairs([self._keypoints[index] for index in indices])
        return [(indices[first], indices[second]) for first, second in pairs]

    def _is_valid_overlap(self, overlap: Overlap) -> bool:
        if np.linalg.det(overlap.homography) == 0:
            return False
        first, second = get_shared_cells(
            overlap, self._lumas[overlap.first], self._lumas[overlap.second]
        )
        if len(first) < MIN_OVERLAP * GRID_SIDE**2 or first.std() == 0 or second.std() == 0:
            return False
        return np.corrcoef(first, second)[0, 1] > MIN_CORRELATION


def get_shared_cells(
    overlap: Overlap, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the N or N×C values of two h×w or h×w×C grids at the N cells of their overlap."""
    coverage = _warp_grid(
        np.ones_like(_FEATHER), overlap.homography, border_mode=cv2.BORDER_CONSTANT
    )
    is_shared = coverage > MIN_COVERAGE
    return first[is_shared], _warp_grid(second, overlap.homography)[is_shared]


def _pair_with_recent_anchors(
    photo_count: int, match_pair: PairMatcher
) -> tuple[list[int], list[tuple[int, int]]]:
    """Return the photos that repeat no recent view, and an (anchor, photo) pair for each other."""
    anchors: list[int] = []
    pairs = []
    for index in range(photo_count):
        for anchor in reversed(anchors[-RECENT_ANCHORS:]):
            overlap = match_pair(anchor, index)
            if overlap and _is_same_view(overlap.homography):
                pairs.append((anchor, index))
                break
        else:
            anchors.append(index)
    return anchors, pairs


def _group_by_view(
    photo_count: int, candidate_pairs: Iterable[tuple[int, int]], match_pair: PairMatcher
) -> dict[int, list[Overlap]]:
    """Return, for each anchor in ascending order, its overlaps with the other photos of its view.

    A group grows through its members' candidates. Each is compared with the anchor, and not with
    the member, so that a slow pan does not become one group.
    """
    candidates = collections.defaultdict(list)
    for first, second in candidate_pairs:
        candidates[first].append(second)
        candidates[second].append(first)
    groups: dict[int, list[Overlap]] = {}
    grouped = set()
    for anchor in range(photo_count):
        if anchor in grouped:
            continue
        grouped.add(anchor)
        groups[anchor] = []
        pending = list(candidates[anchor])
        while pending:
            index = pending.pop()
            overlap = None if index in grouped else match_pair(anchor, index)
            if overlap and _is_same_view(overlap.homography):
                grouped.add(index)
                groups[anchor].append(overlap)
                pending += candidates[index]
    return groups


def _is_same_view(homography: np.ndarray) -> bool:
    shifts = cv2.perspectiveTransform(_CORNERS, np.linalg.inv(homography)) - _CORNERS
    return bool(np.abs(shifts).max() * GRID_SIDE <= MAX_GROUP_SHIFT)


def _index_homographies(overlaps: Iterable[Overlap]) -> dict[int, dict[int, np.ndarray]]:
    """Return the homography from each photo to every photo that it overlaps."""
    homographies: dict[int, dict[int, np.ndarray]] = collections.defaultdict(dict)
    for first, second, homography in overlaps:
        homographies[first][second] = homography
        homographies[second][first] = np.linalg.inv(homography)
    return homographies


def _propose_transitive(overlaps: Iterable[Overlap]) -> list[Overlap]:
    """Return the unmatched pairs that overlap a third photo. They may have too few keypoints."""
    neighbours = _index_homographies(overlaps)
    proposals = {}
    for homographies in neighbours.values():
        indices = sorted(homographies)[:MAX_TRANSITIVE_NEIGHBOURS]
        for first, second in itertools.combinations(indices, 2):
            if second not in neighbours[first]:
                homography = homographies[second] @ np.linalg.inv(homographies[first])
                proposals[first, second] = Overlap(first, second, homography)
    return list(proposals.values())


def _warp_grid(
    grid: np.ndarray,
    homography: np.ndarray,
    margin: int = 0,
    border_mode: int = cv2.BORDER_REPLICATE,
) -> np.ndarray:
    """Resample the second photo's `grid` at the first one's cells, and `margin` more on each side.

    If `grid` is larger than GRID_SIDE, it has a margin too.
    """
    grid_margin = (len(grid) - GRID_SIDE) // 2
    matrix = _get_cell_matrix(grid_margin) @ homography @ np.linalg.inv(_get_cell_matrix(margin))
    side = GRID_SIDE + 2 * margin
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(grid, matrix, (side, side), None, flags, border_mode)


def _get_cell_matrix(margin: int) -> np.ndarray:
    """Return the matrix from fractions of a photo's sides to indices in a grid with `margin`."""
    return np.array([[GRID_SIDE, 0, margin - 0.5], [0, GRID_SIDE, margin - 0.5], [0, 0, 1]])
