"""Turns mask operations into pixels."""

import collections
import math
import threading
from collections.abc import Callable

import cv2
import numpy as np

from dehazing.imaging.geometry import Rect, Size, get_bounds
from dehazing.imaging.pixels import apply_ramp, from_float, resize_image
from dehazing.web.mask_operations import BrushStroke, DepthRange, Gradient, Inversion, MaskOperation

WHITE = 255
CACHE_SIZE = 8  # Masks, so that the last few steps are undone at once.
MIN_FADE_PIXELS = 1.0  # It antialiases a hard edge.
DEPTH_FADE = 0.1  # Beyond each end of a depth range, on its scale of 0 to 1.
DEPTH_OUTLIER_QUANTILE = 0.005
MIN_TRANSMISSION_RANGE = 0.05  # Less is not stretched over all depths, since it would be noise.
QUANTILE_STEP_PIXELS = 4

# The smoothstep function of uint8 values. A linear fade would show a line at each of its ends.
_LEVELS = np.linspace(0, 1, WHITE + 1, dtype=np.float32)
SMOOTHSTEP_TABLE = from_float(_LEVELS**2 * (3 - 2 * _LEVELS), np.uint8)

type Operations = tuple[MaskOperation, ...]


class MaskRasterizer:
    """Rasterizes the masks of one photo at one size. It is thread-safe.

    The result of the earlier operations is cached, so the time for a stroke in progress does not
    depend on their number.

    Args:
        size: The masks' size, with the photo's aspect ratio.
        get_transmission: Returns the photo's h×w float32 transmission map, of any size.
    """

    def __init__(self, size: Size, get_transmission: Callable[[], np.ndarray]) -> None:
        self._size = size
        self._get_transmission = get_transmission
        self._depth: np.ndarray | None = None
        self._cache: collections.OrderedDict[Operations, np.ndarray] = collections.OrderedDict()
        self._lock = threading.Lock()

    def rasterize(self, operations: Operations) -> np.ndarray:
        """Return the h×w uint8 mask of one or more `operations`. The caller must not modify it."""
        with self._lock:
            done_count, mask = self._find_cached_prefix(operations)
            for count in range(done_count + 1, len(operations) + 1):
                mask = self._apply_operation(mask, operations[count - 1])
                if count > len(operations) - CACHE_SIZE:
                    self._cache[operations[:count]] = mask
            while len(self._cache) > CACHE_SIZE:
                self._cache.popitem(last=False)
            return mask

    def _find_cached_prefix(self, operations: Operations) -> tuple[int, np.ndarray]:
        """Return how many of the first `operations` are cached, and their mask."""
        for count in range(len(operations), 0, -1):
            prefix = operations[:count]
            if prefix in self._cache:
                self._cache.move_to_end(prefix)
                return count, self._cache[prefix]
        # Adding starts from no effect, and erasing or inverting from the full effect.
        starts_white = isinstance(operations[0], Inversion) or operations[0].erases
        shape = (self._size.height, self._size.width)
        return 0, np.full(shape, WHITE if starts_white else 0, np.uint8)

    def _apply_operation(self, mask: np.ndarray, operation: MaskOperation) -> np.ndarray:
        rect = get_bounds(mask)
        match operation:
            case Inversion():
                return WHITE - mask
            case BrushStroke():
                rect, coverage = _compute_stroke_coverage(operation, self._size)
            case Gradient():
                coverage = _compute_gradient_coverage(operation, self._size)
            case DepthRange():
                coverage = _compute_depth_coverage(operation, self._get_depth())
        result = mask.copy()
        region = rect.crop(result)
        if not region.size:
            return result
        if operation.erases:
            region -= cv2.multiply(region, coverage, scale=1 / WHITE)
        else:
            region += cv2.multiply(WHITE - region, coverage, scale=1 / WHITE)
        return result

    def _get_depth(self) -> np.ndarray:
        """Return h×w uint8 depths, from 0 at the highest transmission to 255 at the lowest."""
        if self._depth is None:
            transmission = self._get_transmission()
            samples = transmission[::QUANTILE_STEP_PIXELS, ::QUANTILE_STEP_PIXELS]
            quantiles = [DEPTH_OUTLIER_QUANTILE, 1 - DEPTH_OUTLIER_QUANTILE]
            lowest, highest = np.quantile(samples, quantiles).tolist()
            lowest = min(lowest, highest - MIN_TRANSMISSION_RANGE)
            depth = apply_ramp(resize_image(transmission, *self._size), highest, lowest)
            self._depth = from_float(depth, np.uint8)
        return self._depth


def _compute_stroke_coverage(stroke: BrushStroke, size: Size) -> tuple[Rect, np.ndarray]:
    """Return the part of a mask of `size` that `stroke` can reach, and its h×w uint8 coverage."""
    radius = max(stroke.radius * max(size), MIN_FADE_PIXELS)
    fade = max(stroke.softness * radius, MIN_FADE_PIXELS)
    points = np.floor(np.multiply(stroke.points, size)).astype(np.int32)
    # The canvas extends beyond the mask, because a point outside still paints what is near it.
    margin = math.ceil(radius)
    left, top = np.maximum(points.min(axis=0) - margin, -margin).tolist()
    right, bottom = (np.minimum(points.max(axis=0), size) + margin + 1).tolist()
    canvas_rect = Rect(left, top, max(1, right - left), max(1, bottom - top))
    canvas = np.full((canvas_rect.height, canvas_rect.width), WHITE, np.uint8)
    line = np.vstack([points[:1], points]) - np.array([left, top], np.int32)  # One point is a dot.
    cv2.polylines(canvas, [line], isClosed=False, color=(0,))
    distance = cv2.distanceTransform(canvas, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    bounds = Rect(0, 0, *size)
    coverage = _fade_smoothly((radius - distance) / fade)
    return canvas_rect.clip_to(bounds), bounds.clip_to(canvas_rect).crop(coverage)


def _compute_gradient_coverage(gradient: Gradient, size: Size) -> np.ndarray:
    """Return the h×w uint8 coverage of a mask of `size`."""
    start, end = np.multiply([gradient.start, gradient.end], size)
    direction = start - end
    slope_x, slope_y = direction / max(direction @ direction, MIN_FADE_PIXELS)
    columns = slope_x * (np.arange(size.width) + 0.5 - end[0])
    rows = slope_y * (np.arange(size.height) + 0.5 - end[1])
    return _fade_smoothly(np.add.outer(rows, columns, dtype=np.float32))


def _compute_depth_coverage(depth_range: DepthRange, depth: np.ndarray) -> np.ndarray:
    """Return the h×w uint8 coverage for h×w uint8 `depth`."""
    distance_outside = np.maximum(depth_range.near - _LEVELS, _LEVELS - depth_range.far)
    return cv2.LUT(depth, _fade_smoothly(1 - distance_outside[None] / DEPTH_FADE))


def _fade_smoothly(weights: np.ndarray) -> np.ndarray:
    """Clip h×w float `weights` to [0, 1], and return their smoothstep as uint8."""
    return cv2.LUT(from_float(weights, np.uint8), SMOOTHSTEP_TABLE)
