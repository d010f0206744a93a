"""Reads the bands, the storage layout, the masks and the overviews of a GeoTIFF."""

from typing import NamedTuple

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, PREDICTOR, TiffPage

from dehazing.errors import DehazingError
from dehazing.imaging.geometry import Size
from dehazing.io.photos import gdal_metadata
from dehazing.io.photos.library_errors import UnreadableImageError
from dehazing.io.photos.raster import Bands, Storage
from dehazing.io.photos.raster_resizing import GEOREFERENCING_TAGS
from dehazing.io.photos.tiff_pages import read_file_bytes, read_tag_bytes

DEFAULT_COMPRESSION = "deflate"
COMPRESSION_NAMES: dict[int, str] = {
    COMPRESSION.NONE: "none",
    COMPRESSION.LZW: "lzw",
    COMPRESSION.PACKBITS: "packbits",
    COMPRESSION.ZSTD: "zstd",
    COMPRESSION.LZMA: "lzma",
    COMPRESSION.LERC: "lerc",
    COMPRESSION.JPEG: "jpeg",
    COMPRESSION.WEBP: "webp",
}
PREDICTOR_COMPRESSIONS = ("deflate", "lzw", "zstd", "lzma")
LOSSY_QUALITY = 95  # From 1 to 100, for JPEG and WebP compression.
TILE_ALIGNMENT = 16  # Pixels. TIFF requires it.
WEBP_HEADER_BYTES = 16
WEBP_LOSSLESS_CHUNK = b"VP8L"
COG_MARKER = b"LAYOUT=IFDS_BEFORE_DATA"  # GDAL writes it after the file's header.
COG_MARKER_RANGE_BYTES = 128
ALPHA_SAMPLES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
RGB_BAND_COUNT = 3


class Level(NamedTuple):
    """The full-size page or an overview, and the page of its internal mask if it has one."""

    page: TiffPage
    mask_page: TiffPage | None

    @property
    def size(self) -> Size:
        """The size in pixels."""
        return get_page_size(self.page)


def get_page_size(page: TiffPage) -> Size:
    """Return the size of `page` in pixels."""
    return Size(page.imagewidth, page.imagelength)


def list_levels(main_page: TiffPage, pages: list[TiffPage]) -> list[Level]:
    """Return the level of `main_page`, and then its overviews among `pages`, largest first."""
    masks = {
        get_page_size(page): page for page in pages if page.is_mask and page.samplesperpixel == 1
    }
    overviews = [page for page in pages if _is_overview(page, main_page)]
    overviews.sort(key=lambda page: page.size, reverse=True)
    return [Level(page, masks.get(get_page_size(page))) for page in (main_page, *overviews)]


def is_georeferenced(page: TiffPage) -> bool:
    """Return True if `page` has GeoTIFF tags or RPCs."""
    return any(code in page.tags for code in GEOREFERENCING_TAGS)


def is_raster(level: Level) -> bool:
    """Return True if the page is georeferenced, or has GDAL's tags, a mask or extra bands."""
    page = level.page
    has_gdal_tags = gdal_metadata.NODATA_TAG in page.tags or gdal_metadata.METADATA_TAG in page.tags
    has_extra_bands = (
        page.photometric == PHOTOMETRIC.RGB and EXTRASAMPLE.UNSPECIFIED in page.extrasamples
    )
    return is_georeferenced(page) or has_gdal_tags or has_extra_bands or level.mask_page is not None


def has_direct_samples(page: TiffPage) -> bool:
    """Return True if the decoded samples are grey or RGB values that need no conversion."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    is_direct = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    return is_direct and page.bitspersample >= np.iinfo(np.uint8).bits


def read_nodata(page: TiffPage) -> float | None:
    """Return GDAL's nodata value, or None if `page` has none."""
    text = read_tag_bytes(page, gdal_metadata.NODATA_TAG).strip(b"\0 ")
    try:
        return float(text.replace(b",", b".")) if text else None  # Some writers use their locale.
    except ValueError as error:
        raise UnreadableImageError("its nodata value is not a number") from error


def read_bands(page: TiffPage) -> Bands:
    """Return the meaning of the samples of a page that `has_direct_samples`."""
    band_count = page.samplesperpixel
    extra_samples = dict(enumerate(page.extrasamples, band_count - len(page.extrasamples)))
    alpha_indices = [index for index, value in extra_samples.items() if value in ALPHA_SAMPLES]
    alpha_index = alpha_indices[0] if alpha_indices else None
    data_indices = [index for index in range(band_count) if index != alpha_index]
    xml = read_tag_bytes(page, gdal_metadata.METADATA_TAG)
    colour_indices = gdal_metadata.find_colour_indices(xml, band_count)
    if colour_indices is None:
        colour_count = RGB_BAND_COUNT if len(data_indices) >= RGB_BAND_COUNT else 1
        colour_indices = tuple(data_indices[:colour_count])
    if not colour_indices or alpha_index in colour_indices or min(extra_samples, default=0) < 0:
        raise DehazingError("its ExtraSamples tag contradicts its colour bands")
    is_premultiplied = bool(alpha_indices) and (
        extra_samples[alpha_indices[0]] == EXTRASAMPLE.ASSOCALPHA
    )
    return Bands(band_count, colour_indices, alpha_index, is_premultiplied, read_nodata(page))


def read_storage(levels: list[Level]) -> Storage:
    """Return the storage layout of the first of `levels`."""
    page = levels[0].page
    assert page.dtype is not None
    compression = COMPRESSION_NAMES.get(page.compression, DEFAULT_COMPRESSION)
    tile_size = Size(page.tilewidth, page.tilelength)
    has_valid_tiles = all(side > 0 and side % TILE_ALIGNMENT == 0 for side in tile_size)
    factors = {round(max(levels[0].size) / max(level.size)) for level in levels[1:]}
    head = read_file_bytes(page, 0, min(COG_MARKER_RANGE_BYTES, page.parent.filehandle.size))
    photometric = PHOTOMETRIC(page.photometric).name.lower()
    return Storage(
        dtype=page.dtype,
        photometric=photometric if page.samplesperpixel >= RGB_BAND_COUNT else "minisblack",
        compression=compression,
        is_lossy=compression == "jpeg" or (compression == "webp" and not _is_lossless_webp(page)),
        has_predictor=page.predictor != PREDICTOR.NONE and compression in PREDICTOR_COMPRESSIONS,
        is_planar=page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1,
        tile_size=tile_size if has_valid_tiles else None,
        overview_factors=tuple(sorted(factors - {1})),
        is_cog=COG_MARKER in head,
    )


def select_output_storage(storage: Storage, bands: Bands, dtype: np.dtype) -> Storage:
    """Return `storage`, with Deflate if its compression would alter what must stay exact."""
    if storage.compression not in ("jpeg", "webp"):
        return storage
    # WebP's alpha is lossless, but even lossless WebP discards the colours of transparent pixels.
    has_alpha = bands.alpha_index is not None
    alters_alpha = has_alpha and storage.compression == "jpeg"
    alters_nodata = bands.nodata is not None and (storage.is_lossy or has_alpha)
    if dtype == np.uint8 and not (alters_alpha or alters_nodata or bands.has_extra_bands):
        return storage
    return to_lossless_storage(storage, DEFAULT_COMPRESSION)


def to_lossless_storage(storage: Storage, compression: str) -> Storage:
    """Return `storage` with one of PREDICTOR_COMPRESSIONS, and with RGB instead of YCbCr."""
    photometric = "rgb" if storage.photometric == "ycbcr" else storage.photometric
    return storage._replace(
        photometric=photometric, compression=compression, is_lossy=False, has_predictor=True
    )


def _is_overview(page: TiffPage, main_page: TiffPage) -> bool:
    """Return True if `page` is a reduced copy of all the samples of `main_page`."""
    has_same_samples = (page.samplesperpixel, page.dtype) == (
        main_page.samplesperpixel,
        main_page.dtype,
    )
    return (
        page.is_reduced and not page.is_mask and has_same_samples and 0 < page.size < main_page.size
    )


def _is_lossless_webp(page: TiffPage) -> bool:
    offset = max(page.dataoffsets, default=0)
    return read_file_bytes(page, offset, WEBP_HEADER_BYTES).endswith(WEBP_LOSSLESS_CHUNK)
