"""The in-memory representation of a photo and its metadata."""

import dataclasses
from typing import NamedTuple, TypedDict, Unpack

import cv2
import numpy as np

from dehazing.imaging.colour import HDR_TRANSFERS, NAMED_SPACES, SRGB, ColourSpace
from dehazing.imaging.pixels import from_float, to_float
from dehazing.imaging.srgb_conversion import SrgbConverter
from dehazing.io.photos import gdal_metadata, icc
from dehazing.io.photos.raster import Raster

MIN_ALPHA = 1e-6  # Avoids dividing by zero.
MM_PER_INCH = 25.4
DEFAULT_PIXELS_PER_MM = 72 / MM_PER_INCH
CHANNEL_COUNTS_WITH_ALPHA = (2, 4)


class Block(NamedTuple):
    """A JPEG segment or a PNG chunk, which can be copied only to a file of the same format.

    Attributes:
        identifier: The JPEG marker's second byte, or the four-byte PNG chunk type.
        payload: The content, without the length field or the checksum.
    """

    identifier: bytes
    payload: bytes

    @property
    def file_format(self) -> str:
        """The format that defines the block: "jpeg" or "png"."""
        return "jpeg" if len(self.identifier) == 1 else "png"


@dataclasses.dataclass(frozen=True)
class Metadata:
    """The metadata that is copied from an input file to its outputs.

    Attributes:
        icc: The ICC profile.
        hdr_cicp: The H.273 codes of the primaries and the transfer function, if that is PQ or HLG.
        exif: A TIFF structure, without JPEG's Exif header.
        xmp: The XMP packet, in UTF-8.
        photoshop: Photoshop's image resources, which contain IPTC.
        comments: The text of JPEG comment segments or PNG Comment chunks.
        colour_blocks: The PNG chunks that define the colour space.
        other_blocks: The remaining segments or chunks that are safe to copy.
        pixels_per_mm: The horizontal and vertical resolution.
        gdal_metadata: The XML of a GeoTIFF's dataset and band items.
    """

    icc: bytes = b""
    hdr_cicp: tuple[int, int] | None = None
    exif: bytes = b""
    xmp: bytes = b""
    photoshop: bytes = b""
    comments: tuple[bytes, ...] = ()
    colour_blocks: tuple[Block, ...] = ()
    other_blocks: tuple[Block, ...] = ()
    pixels_per_mm: tuple[float, float] = (DEFAULT_PIXELS_PER_MM, DEFAULT_PIXELS_PER_MM)
    gdal_metadata: bytes = b""

    def remove_descriptive_fields(self) -> Metadata:
        """Return a copy with only the colour space, the resolution and the meaning of bands."""
        return Metadata(
            icc=self.icc,
            hdr_cicp=self.hdr_cicp,
            colour_blocks=self.colour_blocks,
            pixels_per_mm=self.pixels_per_mm,
            gdal_metadata=gdal_metadata.remove_descriptive_items(self.gdal_metadata),
        )


class MetadataChanges(TypedDict, total=False):
    """The fields of Metadata, as the keyword arguments of `Photo.with_metadata`."""

    icc: bytes
    hdr_cicp: tuple[int, int] | None
    exif: bytes
    xmp: bytes
    photoshop: bytes
    comments: tuple[bytes, ...]
    colour_blocks: tuple[Block, ...]
    other_blocks: tuple[Block, ...]
    pixels_per_mm: tuple[float, float]
    gdal_metadata: bytes


class GainMap(NamedTuple):
    """The gain map of an Ultra HDR JPEG, which encodes each pixel's gain on an HDR display.

    Attributes:
        pixels: H×W×1 or H×W×3 uint8 values, usually at a lower resolution than the photo.
        segments: The JPEG segments that define the mapping from those values to gains.
    """

    pixels: np.ndarray
    segments: tuple[Block, ...]


@dataclasses.dataclass(frozen=True)
class Photo:
    """A decoded photo.

    Attributes:
        pixels: Upright H×W×3 uint8, uint16 or float32 values in the file's colour space. Integers
            span their dtype's range, and for floats diffuse white is 1.
        alpha: H×W×1 straight alpha with the dtype of `pixels`, or None.
        grey: Whether the file has one colour channel, which `pixels` repeats three times.
        bits: The precision of `pixels`: from 9 to 16 for uint16, and otherwise the dtype's size.
            Any other value is replaced with the dtype's size.
        metadata: The metadata to copy to outputs.
        source_format: The format of the input file, or None if there was no file.
        gain_map: The HDR gain map, or None.
        dropped: The names of the input file's features that no output will have.
        raster: A GeoTIFF's nodata, mask, other bands and layout, or None. With it, `alpha` is 0 at
            invalid pixels, and a TIFF output takes its alpha band and its masks from `raster`.
    """

    pixels: np.ndarray
    alpha: np.ndarray | None = None
    grey: bool = False
    bits: int = 8
    metadata: Metadata = dataclasses.field(default_factory=Metadata)
    source_format: str | None = None
    gain_map: GainMap | None = None
    dropped: tuple[str, ...] = ()
    raster: Raster | None = None

    def __post_init__(self) -> None:
        dtype_bits = 8 * self.pixels.itemsize
        is_uint16 = self.pixels.dtype.kind == "u" and dtype_bits == 16
        if not (is_uint16 and 8 < self.bits <= dtype_bits):
            object.__setattr__(self, "bits", dtype_bits)

    @classmethod
    def from_channels(cls, channels: np.ndarray) -> Photo:
        """Create a photo from H×W×C uint8, uint16 or float32 `channels`.

        C is 1 for grey, 2 for grey and alpha, 3 for RGB or 4 for RGBA. RGB is not copied.
        """
        pixels = channels
        alpha = None
        if channels.shape[2] in CHANNEL_COUNTS_WITH_ALPHA:
            pixels = channels[..., :-1].copy()
            alpha = channels[..., -1:].copy()
        is_grey = pixels.shape[2] == 1
        if is_grey:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        return cls(pixels, alpha, is_grey)

    def get_colour_space(self) -> ColourSpace:
        """Return the colour space. Without a profile, integers are sRGB and floats are linear."""
        if self.metadata.hdr_cicp:
            return ColourSpace.from_cicp(*self.metadata.hdr_cicp)
        space = icc.read_profile(self.metadata.icc)
        if self.pixels.dtype.kind == "f":
            return space._replace(hdr=True) if space else NAMED_SPACES["linear"]
        return space or SRGB

    def displayed(self) -> np.ndarray:
        """Return H×W×3 sRGB: `pixels` itself if it is sRGB, and otherwise a uint16 conversion."""
        space = self.get_colour_space()
        if space.is_srgb():
            return self.pixels
        return SrgbConverter(self.get_finite_pixels(), space).to_srgb()

    def get_finite_pixels(self) -> np.ndarray:
        """Return H×W×C `pixels`, or for a float raster a copy with 0 instead of NaN and nodata."""
        if self.raster is None or self.alpha is None or self.pixels.dtype.kind != "f":
            return self.pixels
        return np.where(self.alpha > 0, self.pixels, 0)

    def with_metadata(self, **changes: Unpack[MetadataChanges]) -> Photo:
        """Return a copy in which `changes` replace fields of the metadata."""
        return dataclasses.replace(self, metadata=dataclasses.replace(self.metadata, **changes))

    def with_profile(self, profile: bytes) -> Photo:
        """Return a copy with the ICC `profile`, and with the HDR curve that it may declare."""
        return self.with_metadata(icc=profile, hdr_cicp=icc.find_hdr_cicp(profile))

    def with_straight_alpha(self) -> Photo:
        """Return a copy whose premultiplied pixels are divided by alpha."""
        if self.alpha is None:
            return self
        pixels = to_float(self.pixels) / np.maximum(to_float(self.alpha), MIN_ALPHA)
        if self.pixels.dtype.kind != "f":
            pixels = from_float(pixels, self.pixels.dtype)
        return dataclasses.replace(self, pixels=pixels)

    def with_colour_space(self, space: ColourSpace, description: str) -> Photo:
        """Return a copy with an ICC profile for `space`, or with no profile if that is sRGB.

        A profile is the only colour tag that every format supports. The pixels are not converted.
        """
        profile = b"" if space.is_srgb() else icc.write_profile(space, description, self.grey)
        return self.with_metadata(icc=profile)

    def with_cicp(self, primaries: int, transfer: int) -> Photo:
        """Return a copy that is tagged with the colour space of these H.273 codes."""
        if transfer in HDR_TRANSFERS:
            return self.with_metadata(hdr_cicp=(primaries, transfer))
        space = ColourSpace.from_cicp(primaries, transfer)
        return self.with_colour_space(space, f"H.273 primaries {primaries}, transfer {transfer}")
