"""Converts PIL images to the pipeline's RGB, and results back. Only such an input imports it."""

import numpy as np
from PIL import ExifTags, Image, ImageMode

from dehazing.errors import DehazingError
from dehazing.imaging.colour import SRGB, ColourSpace
from dehazing.io.photos import icc
from dehazing.io.photos.orientation import apply_orientation
from dehazing.pipeline.channels import RgbAdapter

MODES_WITH_ALPHA = {"L": "LA", "La": "LA", "LA": "LA"}  # Every other mode becomes RGBA.
NON_RGB_PROFILE_MODES = ("CMYK", "LAB")
INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # The other EXIF orientations are their own inverses.


class PilAdapter(RgbAdapter):
    """Presents a PIL image as upright RGB and alpha, in the colour space of its ICC profile."""

    def __init__(self, image: Image.Image) -> None:
        self._pil_image = _convert_mode(image)
        self._orientation = _get_orientation(image)
        channels = _to_upright_channels(self._pil_image, self._orientation)
        self._has_grey_and_alpha = channels.shape[2] == 2
        super().__init__(channels[..., [0, 0, 0, 1]] if self._has_grey_and_alpha else channels)

    def get_colour_space(self) -> ColourSpace:
        """Return the colour space of the ICC profile, or sRGB if there is none."""
        return icc.read_profile(self._pil_image.info.get("icc_profile") or b"") or SRGB

    def create_output(self, result: np.ndarray) -> Image.Image:
        """Return the H×W×3 `result` with the image's mode, stored orientation and `info`."""
        channels = self.restore_layout(result)
        if self._has_grey_and_alpha:
            channels = np.ascontiguousarray(channels[..., 1::2])
        inverse = INVERSE_ORIENTATIONS.get(self._orientation, self._orientation)
        channels = apply_orientation(channels, inverse)
        source = self._pil_image
        stored_dtype = ImageMode.getmode(source.mode).typestr
        output = Image.frombytes(source.mode, source.size, channels.astype(stored_dtype).tobytes())
        output.info = dict(source.info)
        return output


def to_upright_array(image: object, name: str) -> np.ndarray:
    """Return a PIL image's upright H×W×C channels. `name` is the argument's, for errors."""
    image = validate_pil_image(image, name)
    return _to_upright_channels(_convert_mode(image), _get_orientation(image))


def validate_pil_image(image: object, name: str) -> Image.Image:
    """Return the loaded PIL `image`, or raise a DehazingError about the argument `name`."""
    if not isinstance(image, Image.Image):
        raise DehazingError(
            f"{name} must be a NumPy array or a PIL image, not {type(image).__name__}"
        )
    if image.mode == "I":
        raise DehazingError(f"{name} has mode I, whose white level is unknown; use I;16 or F")
    try:
        image.load()
    except OSError as error:  # Pillow decodes lazily, so a damaged file fails only now.
        raise DehazingError(f"{name} cannot be decoded: {error}") from error
    return image


def _convert_mode(image: Image.Image) -> Image.Image:
    """Return `image`, or a copy as L, LA, RGB or RGBA. A colour key becomes alpha."""
    if image.mode.startswith("I;16") or image.mode == "F":
        return image
    if image.has_transparency_data:
        mode = MODES_WITH_ALPHA.get(image.mode, "RGBA")
    else:
        mode = "L" if image.mode in ("1", "L") else "RGB"
    if mode == image.mode:
        return image
    converted = image.convert(mode)
    if image.mode in NON_RGB_PROFILE_MODES:
        converted.info.pop("icc_profile", None)
    return converted


def _get_orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _to_upright_channels(image: Image.Image, orientation: int) -> np.ndarray:
    stored = np.atleast_3d(np.asarray(image))
    native = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    return apply_orientation(native, orientation)
