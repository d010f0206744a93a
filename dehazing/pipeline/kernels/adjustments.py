"""The kernels of `keep_hue`, `neutral`, `exposure` and masks. They work in place."""

import functools

import cv2
import numpy as np

from dehazing.imaging.chroma import CHROMA_TO_RGB, RGB_TO_LUMA_CHROMA
from dehazing.imaging.colour import ColourSpace, Transfer
from dehazing.imaging.field import OPENCV_DEPTHS
from dehazing.imaging.pixels import get_white_level, lerp, to_float, to_luma
from dehazing.imaging.threads import process_strips
from dehazing.pipeline.windows import Placement

LUMA_EPSILON = 1e-6  # On the 0-1 scale. It avoids dividing by zero.
MAX_TABLE_INDEX = 65535
MAX_CAST_RATIO = 1.15  # Of a pixel's cast to the local mean. More is the colour of an object.
CAST_EPSILON = 1e-6  # A squared cast. It avoids dividing by zero.


def restore_hue(clear: np.ndarray, hazy: np.ndarray, amount: float) -> None:
    """Move `clear` by `amount` towards the colour of `hazy`, scaled to the luma of `clear`.

    Both are H×W×3, of one dtype. At an `amount` of 1, hue and saturation are those of `hazy`.
    """
    white_level = get_white_level(clear.dtype)
    epsilon = LUMA_EPSILON * white_level

    def restore_strip(rows: slice) -> None:
        source, result = hazy[rows].astype(np.float32), clear[rows].astype(np.float32)
        gain = to_luma(result) / np.maximum(to_luma(source), epsilon)
        # Clipping one channel would change the hue, so the gain stops where the first is white.
        brightest = functools.reduce(cv2.max, cv2.split(source))
        gain = np.minimum(gain, white_level / np.maximum(brightest, epsilon))
        source *= cv2.merge([gain] * 3)
        depth = OPENCV_DEPTHS.get(clear.dtype, -1)
        clear[rows] = cv2.addWeighted(source, amount, result, 1 - amount, 0, dtype=depth)

    process_strips(restore_strip, clear)


def remove_cast(image: np.ndarray, cast: np.ndarray, amount: float, placement: Placement) -> None:
    """Subtract `amount` of a colour cast from the H×W×3 `image`, preserving luma.

    A pixel loses no more chroma than it has in the cast's direction, so that white and grey do not
    take the opposite colour. `cast` is an h×w×2 float32 grid of chroma per unit of luma, which
    spans the image of `placement`.
    """
    wide_planes = np.array(list(map(placement.widen_grid, cv2.split(cast))))
    depth = OPENCV_DEPTHS.get(image.dtype)

    def remove_from_strip(rows: slice) -> None:
        weights = placement.compute_row_weights(len(cast), rows)
        # A matrix product would start BLAS's threads, which keep spinning on the other cores.
        upper_rows = (weights > 0).argmax(axis=1)
        lower_rows = np.minimum(upper_rows + 1, len(cast) - 1)
        upper_weights = np.take_along_axis(weights, upper_rows[:, None], axis=1)
        cast_u, cast_v = lerp(wide_planes[:, lower_rows], wide_planes[:, upper_rows], upper_weights)
        strip = image[rows].astype(np.float32)
        luma, chroma_u, chroma_v = cv2.split(cv2.transform(strip, RGB_TO_LUMA_CHROMA))
        projection = chroma_u * cast_u + chroma_v * cast_v
        # Removing all of it would leave only the perpendicular hues: for orange, green and violet.
        projection -= cv2.absdiff(chroma_u * cast_v, chroma_v * cast_u)
        projection /= cast_u * cast_u + cast_v * cast_v + CAST_EPSILON
        projection = cv2.max(cv2.min(projection, MAX_CAST_RATIO * luma), 0)
        # OpenCV transforms three channels much faster than two.
        removed_chroma = cv2.merge([luma, projection * cast_u, projection * cast_v])
        change = cv2.transform(removed_chroma, -amount * CHROMA_TO_RGB)
        if depth is None:
            image[rows] = np.clip(strip + change, 0, 1)
        else:
            image[rows] = cv2.add(strip, change, dtype=depth)

    process_strips(remove_from_strip, image)


def blend_by_weights(clear: np.ndarray, hazy: np.ndarray, weights: np.ndarray) -> None:
    """Interpolate `clear` from exactly `hazy`, where `weights` is 0, to itself, where it is white.

    `clear` and `hazy` are H×W×3, of one dtype. `weights` is H×W uint8, or float32 in [0, 1].
    """
    depth = OPENCV_DEPTHS.get(clear.dtype)

    def blend_strip(rows: slice) -> None:
        source, result = hazy[rows], clear[rows]
        if depth is None:
            result[:] = lerp(source, result, to_float(weights[rows])[..., None])
            return
        channel_weights = cv2.cvtColor(weights[rows], cv2.COLOR_GRAY2RGB)
        scale = 1 / get_white_level(weights.dtype)
        # Increases and decreases are kept apart, because unsigned arithmetic is much faster.
        increase, decrease = (
            cv2.multiply(change, channel_weights, scale=scale, dtype=depth)
            for change in (cv2.subtract(result, source), cv2.subtract(source, result))
        )
        result[:] = cv2.subtract(cv2.add(source, increase), decrease)

    process_strips(blend_strip, clear)


def scale_exposure(
    image: np.ndarray,
    stops: float,
    space: ColourSpace,
    unused_bits: int = 0,
    weights: np.ndarray | None = None,
) -> None:
    """Multiply the linear light of `image` by 2 ** (`stops` × weight), and clip it to the range.

    Args:
        image: H×W×3 uint8, uint16 or float pixels. The floats of an HDR space may exceed 1.
        stops: The change of exposure.
        space: The colour space of `image`.
        unused_bits: The number of high bits of uint16 pixels that lie above white.
        weights: H×W uint8, or float32 in [0, 1]. Pixels at 0 keep their exact values.
    """
    if image.dtype.kind == "f":
        scale_strip = functools.partial(_scale_floats, space=space)
    elif weights is None:
        table = _build_exposure_table(space.transfer, image.dtype, unused_bits, stops)
        process_strips(lambda rows: np.copyto(image[rows], cv2.LUT(image[rows], table)), image)
        return
    else:
        tables = _build_root_tables(space.transfer, image.dtype, unused_bits)
        scale_strip = functools.partial(_scale_integers, tables=tables)

    def process_strip(rows: slice) -> None:
        strip = image[rows]
        if weights is None:
            scale_strip(strip, np.full(strip.shape[:2], stops, np.float32))
        else:
            scale_strip(strip, stops * to_float(weights[rows]))

    process_strips(process_strip, image)


def _scale_floats(strip: np.ndarray, stops: np.ndarray, space: ColourSpace) -> None:
    """Change each pixel of the float `strip` by its float32 `stops`, unless that is 0."""
    light = space.transfer.decode(strip.astype(np.float32)) * np.exp2(stops)[..., None]
    max_value = np.finfo(strip.dtype).max if space.hdr else 1
    np.copyto(
        strip, np.minimum(space.transfer.encode(light), max_value), where=stops[..., None] != 0
    )


def _scale_integers(
    strip: np.ndarray, stops: np.ndarray, tables: tuple[np.ndarray, np.ndarray]
) -> None:
    """Change each pixel of the integer `strip` by its float32 `stops`, unless that is 0."""
    roots, levels = tables
    scaled_roots = cv2.LUT(strip, roots)
    scaled_roots *= cv2.cvtColor(np.exp2(stops / 2), cv2.COLOR_GRAY2RGB)
    indices = cv2.addWeighted(scaled_roots, 1, scaled_roots, 0, 0, dtype=cv2.CV_16U)  # Saturates.
    strip[:] = cv2.copyTo(cv2.LUT(indices, levels), (stops != 0).view(np.uint8), strip.copy())


def _get_max_level(dtype: np.dtype, unused_bits: int) -> int:
    return np.iinfo(dtype).max >> unused_bits


def _decode_levels(transfer: Transfer, dtype: np.dtype, unused_bits: int) -> np.ndarray:
    """Return the float64 linear light of each value of the integer `dtype`."""
    signal = np.arange(np.iinfo(dtype).max + 1) / _get_max_level(dtype, unused_bits)
    return transfer.decode(np.minimum(signal, 1))


def _encode_levels(
    light: np.ndarray, transfer: Transfer, dtype: np.dtype, unused_bits: int
) -> np.ndarray:
    """Return linear `light` as rounded and clipped values of the integer `dtype`."""
    signal = np.clip(transfer.encode(light), 0, 1)
    return np.rint(signal * _get_max_level(dtype, unused_bits)).astype(dtype)


@functools.lru_cache(maxsize=8)
def _build_exposure_table(
    transfer: Transfer, dtype: np.dtype, unused_bits: int, stops: float
) -> np.ndarray:
    """Return the lookup table, of the integer `dtype`, that changes the exposure by `stops`."""
    light = _decode_levels(transfer, dtype, unused_bits)
    return _encode_levels(light * 2**stops, transfer, dtype, unused_bits)


@functools.lru_cache(maxsize=8)
def _build_root_tables(
    transfer: Transfer, dtype: np.dtype, unused_bits: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return tables from pixels to the float32 square root of their light, and from its uint16.

    The square root gives a 16-bit index enough resolution near black.
    """
    light = np.maximum(_decode_levels(transfer, dtype, unused_bits), 0)
    roots = MAX_TABLE_INDEX * np.sqrt(light / light[-1])
    indexed_light = light[-1] * np.linspace(0, 1, MAX_TABLE_INDEX + 1) ** 2
    return roots.astype(np.float32), _encode_levels(indexed_light, transfer, dtype, unused_bits)
