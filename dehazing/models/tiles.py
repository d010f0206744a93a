"""Runs a function on overlapping tiles, so that its memory does not grow with the image."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dehazing.imaging.pixels import from_float, lerp, to_float

type TileFunction = Callable[[np.ndarray], np.ndarray]
type TilePostprocessor = Callable[[np.ndarray, np.ndarray], np.ndarray]


class _Span(NamedTuple):
    """One tile's extent along one axis.

    Attributes:
        source: The range of the image that the tile reads.
        kept: The range of the tile that is written.
        target: The range of the image to which `kept` is written.
        fade_in: The weight along `target` against the previous tile.
        fade_out: The weight along `target` against the next tile.
    """

    source: slice
    kept: slice
    target: slice
    fade_in: np.ndarray
    fade_out: np.ndarray


class Tiling(NamedTuple):
    """Tiles of at most `side` pixels, each of which also reads `margin` pixels around it.

    If `margin` covers the receptive field, the result equals that of a single pass. Otherwise
    neighbouring tiles differ, and `is_blended` cross-fades them over their margins.
    """

    side: int
    margin: int
    is_blended: bool = False

    def map_tiles(
        self,
        function: TileFunction,
        image: np.ndarray,
        postprocess: TilePostprocessor | None = None,
    ) -> np.ndarray:
        """Apply `function` to each tile, and assemble the clipped results.

        Args:
            function: Maps an h×w×3 float32 tile in [0, 1] to h×w×3 or h×w×1 float32 values.
            image: H×W×3 uint8, uint16 or float pixels.
            postprocess: Maps the kept part of a tile and of its unclipped result to a new result.

        Returns:
            A new array with the shape and dtype of `image`.
        """
        result = np.zeros(image.shape, image.dtype)
        for rows, columns in itertools.product(*map(self._iterate_spans, image.shape[:2])):
            tile = to_float(image[rows.source, columns.source])
            values = function(tile)[rows.kept, columns.kept]
            if postprocess:
                values = postprocess(tile[rows.kept, columns.kept], values)
            target = result[rows.target, columns.target]
            if self.is_blended:
                values = lerp(to_float(target), values, _compute_opacity(rows, columns))
            target[:] = from_float(values, image.dtype)
        return result

    def _iterate_spans(self, length: int) -> Iterator[_Span]:
        edges = np.linspace(0, length, math.ceil(length / self.side) + 1).astype(int)
        overlap = self.margin if self.is_blended else 0
        for start, stop in itertools.pairwise(edges):
            source_start = max(0, start - self.margin)
            target_start = max(0, start - overlap)
            target_stop = min(length, stop + overlap)
            centres = np.arange(target_start, target_stop) + 0.5
            first_weight = 1 if start == 0 else 0
            last_weight = 1 if stop == length else 0
            fade_in = np.interp(centres, [target_start, start + overlap], [first_weight, 1])
            fade_out = np.interp(centres, [stop - overlap, target_stop], [1, last_weight])
            yield _Span(
                source=slice(source_start, stop + self.margin),
                kept=slice(target_start - source_start, target_stop - source_start),
                target=slice(target_start, target_stop),
                fade_in=fade_in.astype(np.float32),
                fade_out=fade_out.astype(np.float32),
            )


def _compute_opacity(rows: _Span, columns: _Span) -> np.ndarray:
    """Return a tile's h×w×1 weight, divided by the total weight of the tiles written so far."""
    current_row_weight = np.outer(rows.fade_in * rows.fade_out, columns.fade_out)
    previous_row_weight = 1 - rows.fade_in[:, None]
    tile_weight = current_row_weight * columns.fade_in
    return (tile_weight / (current_row_weight + previous_row_weight))[..., None]
