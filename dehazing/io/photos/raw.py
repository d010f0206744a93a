"""Camera RAW, developed by LibRaw."""

import dataclasses
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rawpy

from dehazing.errors import DehazingError
from dehazing.imaging import colour
from dehazing.io.photos import exiv, icc
from dehazing.io.photos.dng import Area, correct_shading, parse_dng
from dehazing.io.photos.limits import check_image_size
from dehazing.io.photos.photo import Metadata, Photo
from dehazing.io.photos.xmp import clean_xmp

OUTPUT_BITS = 16
# The fraction of pixels that automatic exposure may clip. LibRaw's default of 1% clips hazy skies.
CLIPPED_FRACTION = 0.0005
# The bits of LibRaw's `flip`, in the order in which they apply to the sensor's image.
MIRROR_COLUMNS = 1
MIRROR_ROWS = 2
TRANSPOSE = 4


def read_file(path: Path) -> Photo:
    """Develop the file to upright 16-bit sRGB, with the camera's white balance."""
    # GNU OpenMP keeps a worker pool for each thread that has used it, and a forked process would
    # wait forever for that pool's workers. A temporary thread's pool ends with the thread.
    with ThreadPoolExecutor(1) as executor:
        pixels = executor.submit(_develop_image, path.read_bytes()).result()
    photo = Photo.from_channels(pixels)
    tags = exiv.read_tags(path)
    metadata = Metadata(
        icc=icc.write_profile(colour.SRGB, "sRGB", photo.grey),
        exif=tags.exif,
        xmp=clean_xmp(tags.xmp),
    )
    return dataclasses.replace(photo, metadata=metadata, source_format="raw", dropped=tags.dropped)


def _develop_image(content: bytes) -> np.ndarray:
    """Return H×W×3 uint16 pixels, or H×W×1 from a monochrome sensor."""
    dng = parse_dng(content)
    try:
        # Unlike rawpy.imread, this does not warn of the deadlock that `read_file` prevents.
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(dng.content if dng else content))
            check_image_size(raw.sizes.width, raw.sizes.height)
            raw.unpack()
            sizes = raw.sizes
            if dng:
                correct_shading(raw, dng)
            pixels = raw.postprocess(
                use_camera_wb=True,
                output_bps=OUTPUT_BITS,
                gamma=(colour.SRGB_EXPONENT, colour.SRGB_LINEAR_SLOPE),
                auto_bright_thr=CLIPPED_FRACTION,
            )
    except rawpy.LibRawOutOfOrderCallError:
        raise  # A programming error, regardless of the file's content.
    except rawpy.LibRawError as error:
        reason = error.args[0].decode() if isinstance(error.args[0], bytes) else error
        raise DehazingError(f"not a readable camera RAW file ({reason})") from error
    return _crop_image(pixels, dng.default_crop, sizes) if dng else pixels


def _crop_image(pixels: np.ndarray, crop: Area, sizes: rawpy.ImageSizes) -> np.ndarray:
    """Apply `crop` to H×W×C `pixels`, or return them all if the result would be empty.

    `crop` is in sensor coordinates, but LibRaw has removed the margins from `pixels`, resampled
    them to square pixels and applied the orientation.
    """
    row_fractions = (np.array([crop.top, crop.bottom]) - sizes.top_margin) / sizes.height
    column_fractions = (np.array([crop.left, crop.right]) - sizes.left_margin) / sizes.width
    if sizes.flip & MIRROR_COLUMNS:
        column_fractions = 1 - column_fractions[::-1]
    if sizes.flip & MIRROR_ROWS:
        row_fractions = 1 - row_fractions[::-1]
    if sizes.flip & TRANSPOSE:
        row_fractions, column_fractions = column_fractions, row_fractions
    top, bottom = np.rint(np.clip(row_fractions, 0, 1) * pixels.shape[0]).astype(int)
    left, right = np.rint(np.clip(column_fractions, 0, 1) * pixels.shape[1]).astype(int)
    cropped = pixels[top:bottom, left:right]
    return np.ascontiguousarray(cropped) if cropped.size else pixels
