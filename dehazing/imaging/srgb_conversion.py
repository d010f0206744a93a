"""Converts an image of any colour space to sRGB, and applies a change of the sRGB copy to it.

Only the difference is converted back, which preserves colours outside sRGB, light above white and
all 16 bits.
"""

import functools

import cv2
import numpy as np

from dehazing.imaging.colour import SRGB, ColourSpace, Curve, Transfer
from dehazing.imaging.field import Field
from dehazing.imaging.geometry import Size
from dehazing.imaging.pixels import get_white_level, resize_image
from dehazing.imaging.scattering import delinearize, linearize
from dehazing.imaging.threads import process_strips

UINT16_MAX = 65535
WHITE_PERCENTILE = 99
WHITE_SAMPLES_PER_SIDE = 128
MAX_CONVERTED_SIDE = 128  # Cells. The conversion varies slowly, so a fitted field needs no more.


class SrgbConverter:
    """Converts one H×W×3 image of any supported dtype.

    `white_light` is the linear light that becomes sRGB's white; see `measure_white_light`.
    """

    def __init__(
        self, image: np.ndarray, space: ColourSpace, white_light: float | None = None
    ) -> None:
        self._image = image
        self._decode = _build_decoder(space.transfer.decode, image.dtype)
        self._encode = _build_encoder(space.transfer, image.dtype)
        self._decode_srgb = _build_decoder(SRGB.transfer.decode, np.dtype(np.uint16))
        self._to_srgb_matrix = space.to_srgb / (white_light or measure_white_light(image, space))
        self._from_srgb_matrix = np.linalg.inv(self._to_srgb_matrix)

    def to_srgb(self) -> np.ndarray:
        """Return the image as H×W×3 uint16 sRGB, clipped to that gamut."""
        srgb_image = np.empty(self._image.shape, np.uint16)

        def convert_strip(rows: slice) -> None:
            srgb_image[rows] = self._encode_as_srgb(self._decode(self._image[rows]))

        process_strips(convert_strip, srgb_image)
        return srgb_image

    def apply_srgb_delta(self, changed_srgb: np.ndarray, out: np.ndarray) -> None:
        """Write the image to `out`, plus the light that was added to its sRGB copy.

        Args:
            changed_srgb: The H×W×3 uint16 sRGB copy, after the change.
            out: An array of the image's shape and dtype. It may be the image itself.
        """

        def convert_strip(rows: slice) -> None:
            pixels = self._image[rows]
            light = self._decode(pixels)
            original_srgb = self._encode_as_srgb(light)
            delta = self._decode_srgb(changed_srgb[rows]) - self._decode_srgb(original_srgb)
            changed_light = light + cv2.transform(delta, self._from_srgb_matrix)
            # The two encodings' rounding errors cancel exactly where nothing changed.
            result = pixels + (self._encode(changed_light) - self._encode(light))
            if out.dtype.kind == "u":
                np.rint(np.clip(result, 0, get_white_level(out.dtype), out=result), out=result)
            out[rows] = result

        process_strips(convert_strip, out)

    def _encode_as_srgb(self, light: np.ndarray) -> np.ndarray:
        linear_srgb = _to_uint16(cv2.transform(light, UINT16_MAX * self._to_srgb_matrix))
        return cv2.LUT(linear_srgb, _build_srgb_table())


def measure_white_light(image: np.ndarray, space: ColourSpace) -> float:
    """Return the linear light at which only the highlights of an H×W×3 `image` clip.

    It is at least 1, which is diffuse white, and exactly 1 unless `space` is HDR.
    """
    if not space.hdr:
        return 1.0
    row_step, column_step = (max(1, side // WHITE_SAMPLES_PER_SIDE) for side in image.shape[:2])
    samples = np.ascontiguousarray(image[::row_step, ::column_step])
    light = _build_decoder(space.transfer.decode, image.dtype)(samples)
    channel_maxima = (light @ space.to_srgb.T).max(axis=2)
    return max(1.0, float(np.percentile(channel_maxima, WHITE_PERCENTILE)))


def convert_field(field: Field, cell_colours: np.ndarray, space: ColourSpace) -> Field:
    """Convert a field for sRGB values to one for the values of `space`.

    Each cell keeps its gain, and gets the offset that gives its mean colour the exact result.

    Args:
        field: The field for sRGB.
        cell_colours: The hazy image on the field's grid: h×w×3 float32 in [0, 1], in `space`.
        space: A colour space whose transfer curve is close to sRGB's.
    """
    coarse_size = Size(*(min(side, MAX_CONVERTED_SIDE) for side in field.size))
    coarse_field = field.resize(coarse_size)
    hazy = resize_image(cell_colours, *coarse_size)
    hazy_srgb = space.to_display(hazy).astype(np.float32)
    clear_srgb = delinearize(coarse_field.compute_clear_light(hazy_srgb), field.curvature)
    clear = np.maximum(space.from_display(clear_srgb), 0)
    error = linearize(clear, field.curvature) - coarse_field.compute_clear_light(hazy)
    return field._replace(offset=field.offset + resize_image(error.astype(np.float32), *field.size))


@functools.cache
def _build_srgb_table() -> np.ndarray:
    """Return the uint16 lookup table from linear light to sRGB."""
    return np.rint(UINT16_MAX * SRGB.transfer.encode(_list_levels(UINT16_MAX))).astype(np.uint16)


@functools.lru_cache
def _build_decoder(curve: Curve, dtype: np.dtype) -> Curve:
    """Return a function from pixels of `dtype` to float32 linear light."""
    if dtype.kind == "f":
        return lambda values: curve(values.astype(np.float32)).astype(np.float32, copy=False)
    table = curve(_list_levels(int(get_white_level(dtype)))).astype(np.float32)
    return lambda values: cv2.LUT(values, table)


@functools.lru_cache
def _build_encoder(transfer: Transfer, dtype: np.dtype) -> Curve:
    """Return a function from float32 linear light to unrounded values on the scale of `dtype`."""
    if dtype.kind == "f":
        return transfer.encode
    # The table is indexed by the square root of light, to give enough resolution near black.
    peak_light = float(transfer.decode(np.ones(1))[0])
    encoded_levels = transfer.encode(peak_light * _list_levels(UINT16_MAX) ** 2)
    table = (get_white_level(dtype) * encoded_levels).astype(np.float32)

    def encode_light(light: np.ndarray) -> np.ndarray:
        _, positive_light = cv2.threshold(light, 0, 0, cv2.THRESH_TOZERO)
        return cv2.LUT(_to_uint16(cv2.sqrt(positive_light), UINT16_MAX / peak_light**0.5), table)

    return encode_light


def _list_levels(max_level: int) -> np.ndarray:
    return np.linspace(0, 1, max_level + 1)


def _to_uint16(values: np.ndarray, scale: float = 1.0) -> np.ndarray:
    return cv2.addWeighted(values, scale, values, 0, 0, dtype=cv2.CV_16U)  # Rounds and saturates.
