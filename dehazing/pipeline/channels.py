"""Converts grey, BGR and RGBA arrays to the pipeline's RGB, and results back."""

from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.colour import SRGB, ColourSpace

if TYPE_CHECKING:
    from PIL import Image

type ArrayOrImage = np.ndarray | Image.Image

BATCH_DIMENSION_COUNT = 4  # N×H×W×C.
GREEN = 1  # The channel that is closest to luma.


class RgbAdapter:
    """Presents an H×W, H×W×1, H×W×3 or H×W×4 `image` as RGB and alpha.

    Attributes:
        rgb: H×W×3 pixels of the image's dtype: the image itself if it is RGB, or else a copy.
        alpha: An H×W×1 view of the fourth channel, or None.
        out: The array to render into: `rgb` if that may be overwritten, and otherwise None.
    """

    def __init__(self, image: np.ndarray, bgr: bool = False, in_place: bool = False) -> None:
        if not isinstance(image, np.ndarray):
            raise DehazingError(f"expected a NumPy array, not {type(image).__name__}")
        channels = image[..., None] if image.ndim == 2 else image
        if channels.ndim != 3 or channels.shape[2] not in (1, 3, 4) or image.size == 0:
            raise DehazingError(f"expected H×W×3, H×W×4 or grey pixels, not shape {image.shape}")
        if in_place and not (image.flags.c_contiguous and image.flags.writeable):
            raise DehazingError("in_place needs a contiguous, writeable array")
        self._image = image
        self._in_place = in_place
        self._is_grey = channels.shape[2] == 1
        self._channel_indices = (0, 0, 0) if self._is_grey else (2, 1, 0) if bgr else (0, 1, 2)
        self._is_rgb = channels.shape[2] == 3 and not bgr
        self.rgb = image if self._is_rgb else self._gather_channels(channels)
        self.alpha = channels[..., 3:] if channels.shape[2] == 4 else None
        self.out = self.rgb if in_place or not self._is_rgb else None

    def get_colour_space(self) -> ColourSpace:
        """Return the colour space that the image itself declares. An array is sRGB."""
        return SRGB

    def create_output(self, result: np.ndarray) -> ArrayOrImage:
        """Return the H×W×3 `result` in the type and the layout of the image."""
        return self.restore_layout(result)

    def restore_layout(self, result: np.ndarray) -> np.ndarray:
        """Return the H×W×3 `result` as a contiguous array like the image, with its alpha."""
        if self._is_rgb:
            return result
        output = self._image if self._in_place else self._image.copy()
        channels = output.reshape(*output.shape[:2], -1)
        if self._is_grey:
            channels[..., 0] = result[..., GREEN]
        else:
            for rgb_index, index in enumerate(self._channel_indices):
                channels[..., index] = result[..., rgb_index]
        return output

    def _gather_channels(self, channels: np.ndarray) -> np.ndarray:
        rgb = np.empty((*channels.shape[:2], 3), channels.dtype)
        # Copying one channel at a time is much faster than copying three values per pixel.
        for rgb_index, index in enumerate(self._channel_indices):
            rgb[..., rgb_index] = channels[..., index]
        return rgb


def create_adapter(image: ArrayOrImage, bgr: bool = False, in_place: bool = False) -> RgbAdapter:
    """Return the adapter for one array or PIL image, or raise DehazingError."""
    if isinstance(image, np.ndarray):
        return RgbAdapter(image, bgr, in_place)
    from dehazing.pipeline.pil_images import PilAdapter, validate_pil_image  # Slow to import.

    image = validate_pil_image(image, "image")
    if bgr or in_place:
        raise DehazingError("bgr and in_place need a NumPy array, not a PIL image")
    return PilAdapter(image)


def is_batch(image: object) -> TypeGuard[np.ndarray]:
    """Return True if `image` is an N×H×W×C array."""
    return isinstance(image, np.ndarray) and image.ndim == BATCH_DIMENSION_COUNT
