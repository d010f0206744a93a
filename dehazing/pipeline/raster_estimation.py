"""Estimates a large raster's haze in overlapping tiles of its overview, and blends the tiles."""

import itertools
import math
from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.field import IDENTITY, Field
from dehazing.imaging.geometry import Rect, Size, get_bounds, get_size
from dehazing.imaging.pixels import resize_image, to_float, to_luma
from dehazing.models.estimator import Estimator, HazeEstimate
from dehazing.pipeline.airlight import derive_transmission
from dehazing.pipeline.estimation import estimate_field
from dehazing.pipeline.haze_score import compute_haze_score
from dehazing.pipeline.preparation import prepare_image

# Pixels of the raster: about the largest image that is decoded whole. With less context, the
# estimates are worse and differ more between tiles.
TILE_SIDE = 22_528
MIN_TILE_CELLS = 256  # Per side. An estimator reads about as many pixels.
TILE_OVERLAP = 0.5  # A fraction of the side.
DETAIL_WINDOW = (5, 5)  # Cells.
MIN_DETAIL = 1.5 / 255  # On the 0-1 scale. A cell that differs less from its window is flat.
MIN_DETAILED_FRACTION = 0.05  # Of a tile's cells. It keeps the weight of a flat tile positive.
WHOLE_RASTER_WEIGHT = 0.5  # Relative to the centre of a tile with as much detail.


class _Tile(NamedTuple):
    """One tile's estimate.

    Attributes:
        rect: The tile, in cells of the overview.
        content_rect: The part of the tile that `estimate` spans, relative to `rect`.
        estimate: Its haze, with a transmission and a haze score.
        confidence: Its positive weight in the blend.
    """

    rect: Rect
    content_rect: Rect
    estimate: HazeEstimate
    confidence: float


def estimate_tiled_haze(
    estimator: Estimator, colours: np.ndarray, is_valid: np.ndarray, cell_side: int
) -> HazeEstimate:
    """Return an estimate on the grid of an overview.

    Args:
        estimator: The estimator.
        colours: The overview's h×w×3 sRGB pixels, over their dtype's range.
        is_valid: The h×w×1 bool mask of its valid pixels.
        cell_side: The number of raster pixels per overview pixel, along a side.
    """
    size = get_size(colours)
    tile_rects = _list_tile_rects(size, max(MIN_TILE_CELLS, TILE_SIDE // cell_side))
    if len(tile_rects) > 1:  # It decides where the tiles show little, such as on open water.
        tile_rects.append(get_bounds(colours))
    tiles = [
        _estimate_tile(estimator, rect, rect.crop(colours), rect.crop(is_valid))
        for rect in tile_rects
        if rect.crop(is_valid).any()
    ]
    if not tiles:
        return HazeEstimate(IDENTITY.resize(size), haze_score=0.0)
    return _blend_tiles(tiles, colours)


def _list_tile_rects(size: Size, tile_side: int) -> list[Rect]:
    """Return evenly spaced tiles that cover `size`, and overlap by at least TILE_OVERLAP."""
    tile_size = Size(*(min(side, tile_side) for side in size))
    offsets = []
    for side, length in zip(size, tile_size, strict=True):
        tile_count = 1 + math.ceil((side - length) / (length * (1 - TILE_OVERLAP)))
        offsets.append(np.linspace(0, side - length, tile_count).astype(int).tolist())
    return [Rect(left, top, *tile_size) for left, top in itertools.product(*offsets)]


def _estimate_tile(
    estimator: Estimator, rect: Rect, colours: np.ndarray, is_valid: np.ndarray
) -> _Tile:
    prepared = prepare_image(colours, is_valid)
    estimate = estimate_field(estimator, prepared)
    estimate = estimate._replace(
        transmission=derive_transmission(estimate),
        haze_score=compute_haze_score(estimate, prepared),
    )
    return _Tile(rect, prepared.content_rect, estimate, _compute_confidence(colours, is_valid))


def _compute_confidence(colours: np.ndarray, is_valid: np.ndarray) -> float:
    """Return a weight that rises with the tile's valid detail. A flat area shows no haze."""
    luma = to_luma(to_float(colours))
    has_detail = cv2.absdiff(luma, cv2.blur(luma, DETAIL_WINDOW)) > MIN_DETAIL
    detailed_fraction = float(has_detail[is_valid[..., 0]].mean())
    return float(is_valid.mean()) * max(detailed_fraction, MIN_DETAILED_FRACTION) ** 2


def _blend_tiles(tiles: list[_Tile], colours: np.ndarray) -> HazeEstimate:
    """Return the weighted mean of the tiles' grids."""
    confidences = [tile.confidence for tile in tiles]
    fields = [tile.estimate.field for tile in tiles]
    curvature = float(np.average([field.curvature for field in fields], weights=confidences))
    haze_scores = [tile.estimate.haze_score or 0.0 for tile in tiles]

    gain = np.zeros(colours.shape, np.float32)
    offset = np.zeros(colours.shape, np.float32)
    transmission = np.zeros(colours.shape[:2], np.float32)
    total_weight = np.zeros(colours.shape[:2], np.float32)
    for tile in tiles:
        field, tile_transmission, *_ = _expand_to_tile(tile)
        assert tile_transmission is not None
        if not math.isclose(field.curvature, curvature):
            field = field.convert_curvature(curvature, to_float(tile.rect.crop(colours)))
        weight = tile.confidence * _compute_tile_weights(tile.rect.size, get_size(colours))
        tile.rect.crop(gain)[:] += weight[..., None] * field.gain
        tile.rect.crop(offset)[:] += weight[..., None] * field.offset
        tile.rect.crop(transmission)[:] += weight * tile_transmission
        tile.rect.crop(total_weight)[:] += weight
    gain /= total_weight[..., None]
    offset /= total_weight[..., None]
    return HazeEstimate(
        Field(gain, offset, curvature, max(field.toe for field in fields)),
        transmission=transmission / total_weight,
        haze_score=float(np.average(haze_scores, weights=confidences)),
    )


def _expand_to_tile(tile: _Tile) -> HazeEstimate:
    """Return the estimate on the tile's cells. Its edge values repeat outside the content."""
    content = tile.content_rect
    padding = [
        (content.top, tile.rect.height - content.bottom),
        (content.left, tile.rect.width - content.right),
        (0, 0),
    ]
    return tile.estimate.map_grids(
        lambda grid: np.pad(resize_image(grid, *content.size), padding[: grid.ndim], "edge")
    )


def _compute_tile_weights(size: Size, raster_size: Size) -> np.ndarray:
    """Return positive h×w float32 weights. A Hann window fades a tile out without a crease."""
    if size == raster_size:
        return np.full(size[::-1], WHOLE_RASTER_WEIGHT, np.float32)
    column_weights, row_weights = (np.hanning(side + 2)[1:-1] for side in size)
    return np.outer(row_weights, column_weights).astype(np.float32)
