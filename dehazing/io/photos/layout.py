"""Reads how a photo file stores its pixels, from its header where the format allows it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dehazing.imaging.geometry import Size, get_size
from dehazing.io.photos import vips
from dehazing.io.photos.exif import ORIENTATION_TAG
from dehazing.io.photos.library_errors import translate_decoder_errors
from dehazing.io.photos.orientation import UPRIGHT, VALID_ORIENTATIONS, get_orientation_matrix
from dehazing.io.photos.reading import detect_format, read_photo

VIPS_FORMATS = ("jpeg", "png", "webp")


class PixelLayout(NamedTuple):
    """The size of a file's stored pixels, and the EXIF orientation that makes them upright."""

    size: Size
    orientation: int = UPRIGHT

    def compute_transform_to(self, other: PixelLayout) -> np.ndarray:
        """Return the 3×3 matrix from these pixel coordinates to those of `other`, of one image.

        Coordinates are (column, row, 1), and (0, 0) is the outer corner of the first pixel.
        """
        to_upright = get_orientation_matrix(self.orientation)
        from_upright = np.linalg.inv(get_orientation_matrix(other.orientation))
        to_unit_square = np.diag([1 / self.size.width, 1 / self.size.height, 1])
        return np.diag([*other.size, 1]) @ from_upright @ to_upright @ to_unit_square


def read_layout(path: Path) -> PixelLayout:
    """Return the photo's layout. Formats whose decoders apply the orientation count as upright.

    Raises:
        DehazingError: The file is not a readable photo.
    """
    file_format = detect_format(path)
    if file_format in VIPS_FORMATS:
        image = vips.open_image(f"{file_format}load", path, fail_on="none")
        return PixelLayout(Size(image.width, image.height), vips.get_orientation(image))
    if file_format == "tiff":
        return _read_tiff_layout(path)
    return PixelLayout(get_size(read_photo(path).pixels))


def _read_tiff_layout(path: Path) -> PixelLayout:
    import tifffile  # Slow to import, and only TIFF needs it.

    with translate_decoder_errors(), tifffile.TiffFile(path) as file:
        page = file.pages.first
        size = Size(page.imagewidth, page.imagelength)
        orientation = page.tags.valueof(ORIENTATION_TAG, UPRIGHT)
    is_valid = isinstance(orientation, int) and orientation in VALID_ORIENTATIONS
    return PixelLayout(size, orientation if is_valid else UPRIGHT)
