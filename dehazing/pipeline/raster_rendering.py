"""Runs the pipeline on a raster that does not fit in memory, one window at a time.

The whole raster has one field. A window is rendered with a margin and with the field's cells that
it covers, so the result does not depend on where the windows meet.
"""

import dataclasses
import math
from collections.abc import Iterator

import cv2
import numpy as np

from dehazing.imaging.field import IDENTITY
from dehazing.imaging.geometry import Rect, Size, get_bounds, get_size
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.raster_reading import RasterFile, WindowReader, pad_to_size
from dehazing.io.photos.raster_samples import merge_samples
from dehazing.io.photos.raster_writing import OutputWindow
from dehazing.models.estimator import Estimator, HazeEstimate
from dehazing.pipeline import raster_overview
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.encoding import PixelEncoding
from dehazing.pipeline.estimation import complete_photo_estimate
from dehazing.pipeline.masks import resample_mask
from dehazing.pipeline.preparation import PreparedImage, prepare_image
from dehazing.pipeline.raster_estimation import estimate_tiled_haze
from dehazing.pipeline.raster_overview import ProgressCallback, list_windows, read_overview
from dehazing.pipeline.rendering import RENDERING_REACH, render_image
from dehazing.pipeline.resolved_controls import resolve_controls
from dehazing.pipeline.transparency import extract_visible_region
from dehazing.pipeline.windows import ImageWindow

DENOISING_ALIGNMENT = 16  # Pixels. Its image pyramid starts at a window's corner.
NOISE_SAMPLE_SIDE = 512  # Pixels.
NOISE_SAMPLE_COUNT = 9


class RasterRenderer:
    """Estimates the haze of a raster when it is created, and then renders its windows.

    Args:
        estimator: The model's estimator.
        source: The hazy raster.
        controls: The user's adjustments.
        mask: The user's normalized h×w weights, which span the raster, or None.
        report_progress: Called after each window of each stage.

    Attributes:
        haze_score: The mean of the tiles' haze scores, in [0, 1].
    """

    def __init__(
        self,
        estimator: Estimator,
        source: RasterFile,
        controls: Controls,
        mask: np.ndarray | None,
        report_progress: ProgressCallback,
    ) -> None:
        self._source = source
        self._mask = mask
        self._report_progress = report_progress
        overview, self._cell_side, unused_bits = read_overview(source, report_progress)
        is_valid = overview.alpha
        assert is_valid is not None
        self._encoding = prepare_image(
            overview.pixels, is_valid, overview.get_colour_space(), unused_bits=unused_bits
        ).encoding
        prepared = _prepare_whole_photo(overview, self._encoding)
        self._cell_colours = prepared.content
        estimate = estimate_tiled_haze(estimator, prepared.content, is_valid, self._cell_side)
        if controls.denoise:
            estimate = self._measure_noise(is_valid[..., 0])._replace(
                field=estimate.field,
                transmission=estimate.transmission,
                haze_score=estimate.haze_score,
            )
        resolved, self._controls = resolve_controls(prepared, estimate, controls)
        # With all grids at one size, a window crops them exactly and does not resample them.
        self._estimate = resolved.resize(get_size(is_valid))
        self._is_identity = resolved.field is IDENTITY
        self.haze_score = estimate.haze_score

    def render_windows(self, tile_size: Size) -> Iterator[OutputWindow]:
        """Yield the result in row-major order, in windows of whole tiles of `tile_size`."""
        source = self._source
        reader = source.create_reader(source.levels[0])
        sides = zip(raster_overview.WINDOW_SIZE, tile_size, strict=True)
        window_size = Size(*(math.ceil(side / tile_side) * tile_side for side, tile_side in sides))
        for rect in list_windows(source.size, window_size):
            yield self._render_window(reader, rect)
            pixel_count = rect.top * source.size.width + rect.right * rect.height
            self._report_progress("rendering", pixel_count / source.size.pixel_count)

    def _render_window(self, reader: WindowReader, rect: Rect) -> OutputWindow:
        cells = self._find_surrounding_cells(rect)
        padded_rect = Rect(*(self._cell_side * value for value in cells))
        photo = reader.read_photo(padded_rect)
        prepared = self._prepare_window(photo, cells)
        if not prepared.is_transparent:
            estimate = self._estimate.map_grids(lambda grid: cells.crop(grid).copy())
            if self._is_identity:
                estimate = estimate._replace(field=IDENTITY)
            render_image(
                prepared,
                estimate,
                self._controls,
                out=photo.pixels,
                mask=self._crop_mask(padded_rect, photo),
                overwrite_content=True,
            )
        assert photo.raster is not None
        inner_rect = rect.clip_to(padded_rect)
        mask = None if photo.raster.mask is None else inner_rect.crop(photo.raster.mask)
        return OutputWindow(rect, inner_rect.crop(merge_samples(photo)), mask)

    def _prepare_window(self, photo: Photo, cells: Rect) -> PreparedImage:
        """Prepare the window that covers `cells`, with their colours in its invalid pixels.

        Denoising reads those pixels, so their values must be the same in every window.
        """
        pixels = photo.pixels
        content = self._encoding.to_working(photo.get_finite_pixels())
        visible_mask = None if photo.alpha is None else photo.alpha > 0
        if visible_mask is None or visible_mask.all():
            visible_mask = None
        else:
            colours = cells.crop(self._cell_colours)
            filler = cv2.resize(colours, get_size(pixels), interpolation=cv2.INTER_NEAREST_EXACT)
            content = np.where(visible_mask, content, filler)
        return PreparedImage(
            pixels, content, get_bounds(pixels), self._encoding, visible_mask, is_grey=photo.grey
        )

    def _find_surrounding_cells(self, rect: Rect) -> Rect:
        """Return the cells that cover `rect` and all the pixels and cells that affect it."""
        side = self._cell_side
        # Within half a cell of an image's edge, a field is extrapolated.
        margin = max(side, RENDERING_REACH) if self._controls.denoise else side
        alignment = max(side, DENOISING_ALIGNMENT)
        size = self._source.size
        left, top = (
            max(0, start - margin) // alignment * alignment // side
            for start in (rect.left, rect.top)
        )
        right = math.ceil(min(rect.right + margin, size.width) / side)
        bottom = math.ceil(min(rect.bottom + margin, size.height) / side)
        return Rect(left, top, right - left, bottom - top)

    def _crop_mask(self, padded_rect: Rect, photo: Photo) -> np.ndarray | None:
        """Return the user's weights for each pixel of `photo`, which shows `padded_rect`."""
        if self._mask is None:
            return None
        size = self._source.size
        rect = padded_rect.clip_to(Rect(0, 0, *size))
        window = ImageWindow(rect, photo.pixels[: rect.height, : rect.width])
        return pad_to_size(resample_mask(self._mask, size, window), padded_rect.size)

    def _measure_noise(self, is_valid: np.ndarray) -> HazeEstimate:
        """Return only the noise: the median of full-size samples around valid cells of the grid."""
        valid_indices = np.flatnonzero(is_valid)
        if not len(valid_indices):
            return HazeEstimate()
        fractions = (np.arange(NOISE_SAMPLE_COUNT) + 0.5) / NOISE_SAMPLE_COUNT
        source = self._source
        reader = source.create_reader(source.levels[0])
        samples = []
        for sample_index, fraction in enumerate(fractions):
            row = valid_indices[int(fraction * len(valid_indices))] // is_valid.shape[1]
            columns = np.flatnonzero(is_valid[row])
            # Every other fraction, so that the samples do not lie on one diagonal.
            column = columns[int(fractions[2 * sample_index % len(fractions)] * len(columns))]
            left, top = (int(i) * self._cell_side - NOISE_SAMPLE_SIDE // 2 for i in (column, row))
            rect = Rect(left, top, NOISE_SAMPLE_SIDE, NOISE_SAMPLE_SIDE)
            photo = reader.read_photo(rect.clip_to(Rect(0, 0, *source.size)))
            prepared = _prepare_whole_photo(photo, self._encoding)
            samples.append(complete_photo_estimate(HazeEstimate(), prepared, with_noise=True))
        return sorted(samples, key=lambda sample: sample.noise)[len(samples) // 2]


def _prepare_whole_photo(photo: Photo, encoding: PixelEncoding) -> PreparedImage:
    """Prepare an overview or a sample. Its content is not cropped, so that it matches the cells."""
    pixels = photo.pixels
    prepared = PreparedImage(pixels, pixels, get_bounds(pixels), encoding, is_grey=photo.grey)
    region = extract_visible_region(pixels, photo.alpha)
    if region.mask is None and region.rect == get_bounds(pixels):
        return dataclasses.replace(prepared, content=encoding.to_working(pixels))
    assert photo.alpha is not None
    rect, size = region.rect, get_size(pixels)
    padding = [(rect.top, size.height - rect.bottom), (rect.left, size.width - rect.right), (0, 0)]
    content = encoding.to_working(np.pad(region.pixels, padding, "edge"))
    return dataclasses.replace(prepared, content=content, visible_mask=photo.alpha > 0)
