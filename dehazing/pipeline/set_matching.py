"""Matches the estimates of a photo set, so that the results agree globally and where they overlap.

It follows Brown and Lowe's panoramas (2007), with fields instead of pixels: least squares over all
the overlaps, and then a feathered blend.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dehazing.imaging.field import Field
from dehazing.imaging.geometry import Size
from dehazing.imaging.pixels import apply_ramp, to_luma
from dehazing.imaging.scattering import linearize
from dehazing.models.estimator import Estimator, HazeEstimate
from dehazing.pipeline.airlight import derive_transmission, find_airlight_cells
from dehazing.pipeline.colour_cast import detect_haze_colour
from dehazing.pipeline.controls import Controls, apply_controls
from dehazing.pipeline.estimation import estimate_field
from dehazing.pipeline.haze_score import compute_haze_score
from dehazing.pipeline.overlap_graph import GRID_SIDE, OverlapGraph, get_shared_cells
from dehazing.pipeline.overlaps import Keypoints, find_keypoints
from dehazing.pipeline.preparation import PreparedImage

GRID_SIZE = Size(GRID_SIDE, GRID_SIDE)
# The ridges keep errors from accumulating along a long chain of photos.
EXPOSURE_RIDGE = 1e-3
FIELD_RIDGE = 0.03
COLOUR_EPSILON = 0.01  # On the 0-1 scale. It keeps the ratios of black colours finite.
WEIGHT_EPSILON = 0.01  # It keeps the weighted mean finite in a photo without haze.
FULL_HAZE_GAIN = 1.5  # A cell with less gain gets only part of the set's airlight correction.
MIN_AIRLIGHT_GAIN = 0.1
MAX_AIRLIGHT_CORRECTION = 1.5  # A ratio of light.
MAX_RESIDUAL_CORRECTION = 0.06  # Of light, on the 0-1 scale.
RESIDUAL_SIGMA = 2  # Cells.


class PhotoFeatures(NamedTuple):
    """What is kept of each photo while the set is read.

    Attributes:
        estimate: The photo's estimate on a grid of GRID_SIZE, with the controls applied.
        cell_colours: The photo on that grid, as float32 sRGB in [0, 1].
        keypoints: The photo's keypoints.
    """

    estimate: HazeEstimate
    cell_colours: np.ndarray
    keypoints: Keypoints


def extract_features(
    estimator: Estimator, prepared: PreparedImage, controls: Controls
) -> PhotoFeatures:
    """Return the features of one photo, whose content must be sRGB."""
    estimate = estimate_field(estimator, prepared)
    estimate = estimate._replace(  # Before the controls change the field.
        haze_score=compute_haze_score(estimate, prepared),
        haze_colour=detect_haze_colour(estimate, prepared) if controls.neutral else None,
    ).resize(GRID_SIZE)
    estimate = estimate._replace(field=apply_controls(estimate, prepared, controls))
    cell_colours = prepared.get_cell_colours(GRID_SIZE)
    return PhotoFeatures(estimate, cell_colours, find_keypoints(prepared.content))


def match_estimates(photos: Sequence[PhotoFeatures], strength: float = 1.0) -> list[HazeEstimate]:
    """Return a matched estimate for each photo. Its field includes the controls.

    Below a `strength` of 1, differences between the cameras' exposures are only partly removed.
    """
    weight = min(strength, 1)
    colours = [photo.cell_colours for photo in photos]
    graph = OverlapGraph([photo.keypoints for photo in photos], colours)
    curvature = float(np.median([photo.estimate.field.curvature for photo in photos]))
    fields = [
        photo.estimate.field.convert_curvature(curvature, photo.cell_colours) for photo in photos
    ]
    fields = _match_airlights(fields, photos)
    exposure_gains = np.exp(weight * _solve_log_exposures(graph, colours, curvature))
    fields = _blend_overlaps(graph, fields, exposure_gains)
    fields = _correct_residuals(graph, fields, colours, weight)
    haze_colour = _find_common_haze_colour(photos)
    return [
        photo.estimate._replace(field=field, haze_colour=haze_colour)
        for photo, field in zip(photos, fields, strict=True)
    ]


def _find_common_haze_colour(photos: Sequence[PhotoFeatures]) -> np.ndarray | None:
    """Return the median of the detected haze colours, or None if `neutral` needs none."""
    colours = [photo.estimate.haze_colour for photo in photos]
    detected_colours = [colour for colour in colours if colour is not None]
    return np.median(detected_colours, axis=0) if detected_colours else None


def _match_airlights(fields: Sequence[Field], photos: Sequence[PhotoFeatures]) -> list[Field]:
    """Return fields that all map the set's airlight to the same colour and exposure."""
    airlights = np.array(list(map(_estimate_airlight, fields, photos, strict=True)))
    brightnesses = airlights.mean(axis=1, keepdims=True)
    common_airlights = brightnesses * np.median(airlights / brightnesses, axis=0)
    gains = np.array(list(map(_compute_airlight_gain, fields, common_airlights, strict=True)))
    corrections = np.median(gains, axis=0) / gains
    corrections = np.clip(corrections, 1 / MAX_AIRLIGHT_CORRECTION, MAX_AIRLIGHT_CORRECTION)
    matched_fields = []
    for field, correction in zip(fields, corrections.astype(np.float32), strict=True):
        gain = correction ** _compute_haze_weights(field)
        matched_fields.append(field.compose(Field(gain, np.zeros_like(gain))))
    return matched_fields


def _estimate_airlight(field: Field, photo: PhotoFeatures) -> np.ndarray:
    """Return the linearized mean colour of the photo's haziest cells."""
    transmission = derive_transmission(photo.estimate._replace(field=field))
    colours = photo.cell_colours[find_airlight_cells(photo.cell_colours, transmission)]
    return linearize(colours.mean(axis=0) + COLOUR_EPSILON, field.curvature)


def _compute_airlight_gain(field: Field, airlight: np.ndarray) -> np.ndarray:
    """Return the mean factor, per channel, by which the hazy cells multiply `airlight`."""
    weights = _compute_haze_weights(field)
    relative_change = field.gain + field.offset / airlight - 1
    mean_change = (weights * relative_change).mean(axis=(0, 1)) / (weights.mean() + WEIGHT_EPSILON)
    return np.maximum(1 + mean_change, MIN_AIRLIGHT_GAIN)


def _compute_haze_weights(field: Field) -> np.ndarray:
    return apply_ramp(to_luma(field.gain), 1, FULL_HAZE_GAIN)[..., None]


def _solve_log_exposures(
    graph: OverlapGraph, colours: Sequence[np.ndarray], curvature: float
) -> np.ndarray:
    """Return the N×3 logarithms of the gains that give overlapping photos equal mean light."""
    light = linearize(_compute_overlap_means(graph, colours) + COLOUR_EPSILON, curvature)
    return _solve_offsets(graph, len(colours), np.log(light[:, 0] / light[:, 1]), EXPOSURE_RIDGE)


def _blend_overlaps(
    graph: OverlapGraph, fields: Sequence[Field], exposure_gains: np.ndarray
) -> list[Field]:
    """Return fields that include `exposure_gains`, and are otherwise equal where they overlap."""
    # Gain and offset as six channels, as they would be if all the exposures had been equal.
    grids = [
        np.dstack([field.gain, field.offset * exposure_gain])
        for field, exposure_gain in zip(fields, exposure_gains, strict=True)
    ]
    means = _compute_overlap_means(graph, grids)
    shifts = _solve_offsets(graph, len(grids), means[:, 0] - means[:, 1], FIELD_RIDGE)
    for grid, shift in zip(grids, shifts, strict=True):
        grid += shift
    blended_grids = graph.blend_grids(grids)
    return [
        field._replace(gain=grid[..., :3] * exposure_gain, offset=grid[..., 3:].copy())
        for field, grid, exposure_gain in zip(fields, blended_grids, exposure_gains, strict=True)
    ]


def _correct_residuals(
    graph: OverlapGraph, fields: Sequence[Field], colours: Sequence[np.ndarray], weight: float
) -> list[Field]:
    """Return fields that also remove the remaining differences of vignetting and exposure."""
    lights = list(map(Field.compute_clear_light, fields, colours, strict=True))
    corrected_fields = []
    for field, light, blended_light in zip(fields, lights, graph.blend_grids(lights), strict=True):
        residual = np.clip(blended_light - light, -MAX_RESIDUAL_CORRECTION, MAX_RESIDUAL_CORRECTION)
        # The blur prevents ghosting of misaligned detail.
        correction = weight * cv2.GaussianBlur(residual, (0, 0), RESIDUAL_SIGMA)
        corrected_fields.append(field._replace(offset=field.offset + correction))
    return corrected_fields


def _compute_overlap_means(graph: OverlapGraph, grids: Sequence[np.ndarray]) -> np.ndarray:
    """Return, as M×2×C, the means of the first and the second photo's grid in each overlap."""
    means = np.empty((len(graph.overlaps), 2, grids[0].shape[2]), np.float32)
    for index, overlap in enumerate(graph.overlaps):
        shared_cells = get_shared_cells(overlap, grids[overlap.first], grids[overlap.second])
        means[index] = [cells.mean(axis=0) for cells in shared_cells]
    return means


def _solve_offsets(
    graph: OverlapGraph, photo_count: int, differences: np.ndarray, ridge: float
) -> np.ndarray:
    """Return the N×C offsets that cancel the M×C `differences`, first photo minus second."""
    overlap_count = len(graph.overlaps)
    if not overlap_count:
        return np.zeros((photo_count, differences.shape[1]), np.float32)
    rows = np.repeat(np.arange(overlap_count), 2)
    columns = np.ravel([(overlap.first, overlap.second) for overlap in graph.overlaps])
    signs = np.tile([-1.0, 1.0], overlap_count)
    incidence = sparse.csc_array((signs, (rows, columns)), (overlap_count, photo_count))
    weighted_transpose = incidence.T @ sparse.diags_array(np.array(graph.weights, float))
    normal_matrix = weighted_transpose @ incidence + ridge * sparse.eye_array(photo_count)
    right_hand_side = weighted_transpose @ differences.astype(float)
    return splu(normal_matrix.tocsc()).solve(right_hand_side).astype(np.float32)
