"""Writes a photo, after adapting its metadata and dynamic range to the output format."""

import dataclasses
from pathlib import Path

import numpy as np

from dehazing.errors import DehazingError, prefix_errors
from dehazing.imaging import colour
from dehazing.imaging.pixels import from_float, get_white_level, to_float
from dehazing.io.paths import PHOTO_FORMATS, write_atomically
from dehazing.io.photos import icc, jpeg
from dehazing.io.photos.codec import COMMENTS, HDR, IPTC, MAX_QUALITY, FileContent, load_codec
from dehazing.io.photos.file_objects import PathOrFile, get_file_name, is_path
from dehazing.io.photos.photo import Block, Photo
from dehazing.io.photos.raster_samples import flatten_raster
from dehazing.io.photos.samples import normalize_photo

# The scale differs between codecs. From 90 up, JPEG and AVIF do not subsample chroma.
DEFAULT_QUALITY = {
    "jpeg": 95,
    "webp": 95,
    "avif": 90,
    "heic": 70,
    "jxl": 95,
    "png": 100,
    "tiff": 100,
}
MAX_SIDE_PIXELS = {"jpeg": 65_500, "webp": 16_383, "avif": 16_384, "heic": 16_384}
FLOAT_FORMATS = ("tiff", "jxl")
MAX_SDR_LIGHT = 1 + 1e-3  # Diffuse white, with a tolerance for rounding.


def write_photo(
    photo: Photo,
    path: PathOrFile,
    quality: int | None = None,
    file_format: str | None = None,
    fingerprint: bytes = b"",
) -> list[str]:
    """Write `photo` atomically, replacing any file at `path`.

    Args:
        photo: Its pixels are H×W, or H×W×C with C from 1 to 4, of uint8, uint16 or floats.
        path: The output file, whose missing parent directories are created. Or a binary file
            object, which is written from its position and left open.
        quality: From 1 to 100. The default is the format's DEFAULT_QUALITY.
        file_format: A key of DEFAULT_QUALITY. The default follows from the suffix of `path`
            or, for a file object whose name has none, is the photo's source format.
        fingerprint: Bytes to embed for `has_fingerprint`.

    Returns:
        The names of the photo's features that the format does not support, and that were omitted.

    Raises:
        DehazingError: An argument is invalid, or the format cannot represent the pixels.
    """
    if is_path(path):
        name = Path(path)
    else:
        name = get_file_name(path, "write")
        file_format = file_format or PHOTO_FORMATS.get(name.suffix.lower(), photo.source_format)
        if file_format in (None, "raw"):
            raise DehazingError(f"{name}: pass file_format, one of {', '.join(DEFAULT_QUALITY)}")
    file_format = file_format or get_photo_format(name)
    with prefix_errors(name):
        if file_format not in DEFAULT_QUALITY:
            format_names = ", ".join(DEFAULT_QUALITY)
            raise DehazingError(f"file_format is {file_format!r}; expected one of {format_names}")
        content, unsupported_features = _encode_photo(photo, file_format, quality, fingerprint)
    if is_path(path):
        with write_atomically(name) as temporary_path, temporary_path.open("wb") as file:
            file.writelines(content)
    else:
        path.write(b"".join(content))  # Not every file object accepts other buffers than bytes.
    return unsupported_features


def get_photo_format(path: Path) -> str:
    """Return the output format for the suffix of `path`, or raise DehazingError."""
    file_format = PHOTO_FORMATS.get(path.suffix.lower())
    if file_format is None:
        format_names = ", ".join(dict.fromkeys(PHOTO_FORMATS.values()))
        raise DehazingError(f"{path}: cannot write a photo with this extension; use {format_names}")
    return file_format


def _encode_photo(
    photo: Photo, file_format: str, quality: int | None, fingerprint: bytes
) -> tuple[FileContent, list[str]]:
    """Return the file's content, and the names of the unsupported features."""
    quality = quality or DEFAULT_QUALITY[file_format]
    if not 1 <= quality <= MAX_QUALITY:
        raise DehazingError(f"quality is {quality}; expected 1 to {MAX_QUALITY}")
    photo = normalize_photo(photo)
    _check_dimensions(photo, file_format)
    photo, unsupported_bands = flatten_raster(photo, file_format)
    if file_format == "jpeg":
        photo = _remove_opaque_alpha(photo)
    photo, unsupported_metadata = _adapt_metadata(photo, file_format)
    photo, unsupported_range = _adapt_dynamic_range(photo, file_format)
    content = load_codec(file_format).encode_photo(photo, quality, fingerprint)
    return content, unsupported_bands + unsupported_metadata + unsupported_range


def _check_dimensions(photo: Photo, file_format: str) -> None:
    height, width = photo.pixels.shape[:2]
    max_side = MAX_SIDE_PIXELS.get(file_format)
    if max_side is not None and max(width, height) > max_side:
        raise DehazingError(
            f"{width}×{height} is over {file_format}'s limit of {max_side} pixels per side"
        )


def _remove_opaque_alpha(photo: Photo) -> Photo:
    """Return `photo` without alpha, for JPEG. Raise DehazingError if any pixel is not opaque."""
    if photo.alpha is None:
        return photo
    if photo.alpha.min() < get_white_level(photo.alpha.dtype):
        raise DehazingError("JPEG does not support this photo's transparency; use PNG")
    return dataclasses.replace(photo, alpha=None)


def _adapt_metadata(photo: Photo, file_format: str) -> tuple[Photo, list[str]]:
    """Return the photo to encode, and the names of the metadata that `file_format` will omit."""
    metadata = photo.metadata
    supported_features = load_codec(file_format).SUPPORTED_FEATURES
    unsupported_features = []
    if metadata.photoshop and IPTC not in supported_features:
        unsupported_features.append(IPTC)
    if metadata.comments and COMMENTS not in supported_features:
        unsupported_features.append(COMMENTS)
    if photo.gain_map and file_format != "jpeg":
        unsupported_features.append("the HDR gain map")
    if file_format != photo.source_format:
        unsupported_features += _describe_blocks(metadata.other_blocks)
        photo = photo.with_metadata(colour_blocks=(), other_blocks=())
    if file_format == "jpeg":
        exif = jpeg.fit_exif(metadata.exif)
        if exif != metadata.exif:
            photo = photo.with_metadata(exif=exif)
            unsupported_features.append("EXIF beyond 64 kB")
    return photo, unsupported_features


def _describe_blocks(blocks: tuple[Block, ...]) -> list[str]:
    """Return the distinct names of the `blocks` whose omission loses information."""
    names = (load_codec(block.file_format).describe_block(block) for block in blocks)
    return list(dict.fromkeys(filter(None, names)))


def _adapt_dynamic_range(photo: Photo, file_format: str) -> tuple[Photo, list[str]]:
    """Convert an HDR photo to an encoding that `file_format` supports: floats, PQ, HLG or SDR.

    Returns:
        The photo to encode, and [HDR] if light above diffuse white was lost, or else [].
    """
    space = photo.get_colour_space()
    if not space.hdr:
        return photo, []
    supports_hdr = HDR in load_codec(file_format).SUPPORTED_FEATURES
    is_float = np.issubdtype(photo.pixels.dtype, np.floating)
    if is_float:
        if file_format in FLOAT_FORMATS:
            return photo, []
        if not np.isfinite(photo.pixels).all():
            raise DehazingError(f"pixels contain NaN or infinity, which {file_format} cannot store")
    elif file_format == photo.source_format:
        return photo, []
    elif supports_hdr and file_format != "tiff":
        return photo.with_metadata(icc=b""), []  # `hdr_cicp` tags the colour space instead.

    light = space.transfer.decode(to_float(photo.pixels))
    if file_format == "tiff":  # TIFF has no tag for PQ or HLG.
        return _convert_to_linear(photo, light, space), []
    exceeds_sdr = light.max() > MAX_SDR_LIGHT
    if exceeds_sdr and supports_hdr:
        return _convert_to_pq(photo, light, space), []
    sdr_photo = _replace_pixels(photo, photo.displayed()).with_metadata(hdr_cicp=None, icc=b"")
    return sdr_photo, [HDR] if exceeds_sdr else []


def _convert_to_linear(photo: Photo, light: np.ndarray, space: colour.ColourSpace) -> Photo:
    """Return `photo` with the H×W×3 linear `light` as float32, in the primaries of `space`."""
    linear_space = space._replace(transfer=colour.TRANSFERS[colour.LINEAR])
    profile = icc.write_profile(linear_space, "Linear", photo.grey)
    photo = photo.with_metadata(hdr_cicp=None, icc=profile)
    return _replace_pixels(photo, light.astype(np.float32))


def _convert_to_pq(photo: Photo, light: np.ndarray, space: colour.ColourSpace) -> Photo:
    """Return `photo` with the H×W×3 linear `light` of `space` as uint16 BT.2100 PQ."""
    pq_space = colour.NAMED_SPACES["pq"]
    to_bt2020 = np.linalg.solve(pq_space.to_srgb, space.to_srgb)
    signal = pq_space.transfer.encode(light @ to_bt2020.T)
    photo = photo.with_metadata(hdr_cicp=(colour.BT2020, colour.PQ), icc=b"")
    return _replace_pixels(photo, from_float(signal, np.uint16))


def _replace_pixels(photo: Photo, pixels: np.ndarray) -> Photo:
    """Return `photo` with H×W×3 `pixels`, and with its alpha converted to their dtype."""
    alpha = None if photo.alpha is None else from_float(to_float(photo.alpha), pixels.dtype)
    return dataclasses.replace(photo, pixels=pixels, alpha=alpha)
