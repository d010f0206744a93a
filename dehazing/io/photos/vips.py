"""Converts between libvips images and photos."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import pyvips

from dehazing.errors import DehazingError
from dehazing.io.photos import icc
from dehazing.io.photos.exif import EXIF_HEADER, clean_exif
from dehazing.io.photos.library_errors import translate_decoder_errors, translate_encoder_errors
from dehazing.io.photos.limits import check_image_size
from dehazing.io.photos.orientation import UPRIGHT, apply_orientation
from dehazing.io.photos.photo import Metadata, Photo
from dehazing.io.photos.xmp import clean_xmp

# A file is read only once, so the operation cache would only retain its pixels.
pyvips.cache_set_max(0)

MAX_PIXELS_PER_MM = 1e6  # libvips reads higher resolutions than it will write.
ICC_FIELD = "icc-profile-data"
EXIF_FIELD = "exif-data"
XMP_FIELD = "xmp-data"
TIFF_SIGNATURE = b"II*\0"  # libvips writes little-endian EXIF.
PLACEHOLDER_TOKEN_BYTES = 8
# By libvips's band format.
DTYPES = {"uchar": np.uint8, "ushort": np.uint16, "float": np.float32}
GREY_INTERPRETATIONS = {"uchar": "b-w", "ushort": "grey16", "float": "b-w"}
RGB_INTERPRETATIONS = {"uchar": "srgb", "ushort": "rgb16", "float": "scrgb"}
# By libvips's interpretation: without and with alpha.
BAND_COUNTS = {
    "b-w": (1, 2),
    "grey16": (1, 2),
    "srgb": (3, 4),
    "rgb": (3, 4),
    "rgb16": (3, 4),
    "scrgb": (3, 4),
    "cmyk": (4, 5),
}


def open_image(loader: str, file: Path | bytes, **options: str | bool) -> pyvips.Image:
    """Read the header of `file`, a path or its content, with a `loader` such as "pngload"."""
    options = {"access": "sequential", "fail_on": "error", **options}
    with translate_decoder_errors():
        if isinstance(file, bytes):
            # This copies `file`. An image would not keep a memory source's bytes alive.
            return getattr(pyvips.Image, f"{loader}_buffer")(file, **options)
        # libvips would parse "[...]" in a file name as options, but does not do so for a source.
        source = pyvips.Source.new_from_file(os.fsencode(file))
        return getattr(pyvips.Image, f"{loader}_source")(source, **options)


def get_field[Value](image: pyvips.Image, name: str, default: Value) -> Value:
    """Return the header field `name`, or `default` if `image` does not have it."""
    return image.get(name) if image.get_typeof(name) else default


def get_orientation(image: pyvips.Image) -> int:
    """Return the EXIF orientation in which the pixels of `image` are stored."""
    return get_field(image, "orientation", UPRIGHT)


def decode_image(image: pyvips.Image) -> Photo:
    """Decode `image` to an upright photo, with its ICC profile, EXIF, XMP and resolution.

    CMYK is converted to sRGB.
    """
    check_image_size(image.width, image.height)
    if image.bands not in BAND_COUNTS.get(image.interpretation, ()):
        raise DehazingError(f"{image.bands} channels of {image.interpretation} are not supported")
    is_cmyk = image.interpretation == "cmyk"
    profile = b"" if is_cmyk else get_field(image, ICC_FIELD, b"")
    metadata = Metadata(
        icc=profile,
        hdr_cicp=icc.find_hdr_cicp(profile),
        exif=clean_exif(get_field(image, EXIF_FIELD, b"")),
        xmp=clean_xmp(get_field(image, XMP_FIELD, b"")),
        pixels_per_mm=(min(image.xres, MAX_PIXELS_PER_MM), min(image.yres, MAX_PIXELS_PER_MM)),
    )
    orientation = get_orientation(image)
    with translate_decoder_errors():  # libvips decodes when the pixels are first needed.
        channels = to_array(_convert_cmyk(image) if is_cmyk else image)
    photo = Photo.from_channels(apply_orientation(channels, orientation))
    return dataclasses.replace(photo, metadata=metadata)


def convert_cmyk_array(channels: np.ndarray, profile: bytes) -> np.ndarray:
    """Convert H×W×4 uint8 or uint16 CMYK to H×W×3 sRGB of the same dtype.

    A fifth channel is alpha, and is kept. If `profile` is empty, libvips's default is used.
    """
    if channels.dtype.kind == "f":
        raise DehazingError("floating-point CMYK is not supported")
    image = _wrap_array(channels).copy(interpretation="cmyk")
    _set_blob(image, ICC_FIELD, profile)
    with translate_decoder_errors():
        return to_array(_convert_cmyk(image))


def to_array(image: pyvips.Image) -> np.ndarray:
    """Evaluate `image` into a new H×W×C uint8, uint16 or float32 array."""
    # NumPy allocates huge pages, which are faster to fill than libvips's allocations.
    array: np.ndarray = np.empty((image.height, image.width, image.bands), DTYPES[image.format])
    image.write(_wrap_array(array))
    return array


def to_image(photo: Photo) -> pyvips.Image:
    """Return a grey or RGB image with the alpha, ICC profile and resolution of `photo`."""
    image = _wrap_array(photo.pixels)
    if photo.grey:
        image = image.bandmean()
    if photo.alpha is not None:
        image = image.bandjoin(_wrap_array(photo.alpha))
    interpretations = GREY_INTERPRETATIONS if photo.grey else RGB_INTERPRETATIONS
    x_resolution, y_resolution = photo.metadata.pixels_per_mm
    image = image.copy(
        interpretation=interpretations[image.format], xres=x_resolution, yres=y_resolution
    )
    _set_blob(image, ICC_FIELD, photo.metadata.icc)
    return image


def stack_channels(photo: Photo) -> np.ndarray:
    """Return contiguous H×W×C samples in the photo's dtype, inverting `Photo.from_channels`."""
    if photo.grey or photo.alpha is not None:
        return to_array(to_image(photo))
    return np.ascontiguousarray(photo.pixels)


def encode_with_metadata(photo: Photo, suffix: str, **options: int | bool) -> bytearray:
    """Encode `photo` with its ICC profile, XMP and EXIF, using the saver for `suffix`.

    libvips loses tags when it rewrites EXIF. So it is given a placeholder of at least the same
    size, which is then overwritten in the encoded file.
    """
    image = to_image(photo)
    _set_blob(image, XMP_FIELD, photo.metadata.xmp)
    kept_metadata = pyvips.ForeignKeep.ICC | pyvips.ForeignKeep.XMP
    exif = photo.metadata.exif
    token = os.urandom(PLACEHOLDER_TOKEN_BYTES).hex()
    placeholder = token.ljust(len(exif), "x")
    if exif:
        image.set_type(pyvips.GValue.gstr_type, "exif-ifd0-ImageDescription", placeholder)
        kept_metadata |= pyvips.ForeignKeep.EXIF
    with translate_encoder_errors():
        content = bytearray(image.write_to_buffer(suffix, keep=kept_metadata, **options))
    if exif:
        placeholder_offset = content.index(token.encode())
        start = content.rindex(TIFF_SIGNATURE, 0, placeholder_offset)
        end = placeholder_offset + len(placeholder)
        if suffix == ".webp" and content.endswith(EXIF_HEADER, 0, start):
            start -= len(EXIF_HEADER)  # libvips writes the header, but WebP does not specify one.
        content[start:end] = exif.ljust(end - start, b"\0")
    return content


def _convert_cmyk(image: pyvips.Image) -> pyvips.Image:
    bits = 8 * np.dtype(DTYPES[image.format]).itemsize
    return image.icc_transform("srgb", embedded=True, input_profile="cmyk", depth=bits)


def _wrap_array(channels: np.ndarray) -> pyvips.Image:
    """Return an image over the memory of H×W×C `channels`, which are copied if not contiguous."""
    height, width, band_count = channels.shape
    band_format = next(name for name, dtype in DTYPES.items() if dtype == channels.dtype)
    data = np.ascontiguousarray(channels).data
    return pyvips.Image.new_from_memory(data, width, height, band_count, band_format)


def _set_blob(image: pyvips.Image, name: str, blob: bytes) -> None:
    """Set the header field `name`, unless `blob` is empty."""
    if blob:
        image.set_type(pyvips.GValue.blob_type, name, blob)
