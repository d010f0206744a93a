"""Reads and filters GDAL's metadata tag, an XML list of dataset and band items."""

import re

METADATA_TAG = 42112
NODATA_TAG = 42113
# GDAL escapes "<" and ">" in names and values, so an item contains neither.
ITEM_PATTERN = re.compile(rb"<Item\b([^<>]*)>([^<>]*)</Item>")
STATISTICS_PATTERN = re.compile(rb'name="STATISTICS_')
# The items without which the samples would be misread.
STRUCTURAL_PATTERN = re.compile(rb'role="(colorinterp|scale|offset|unittype)"')
BAND_INDEX_PATTERN = re.compile(rb'sample="(\d{1,5})"')
COLOUR_NAMES = (b"red", b"green", b"blue")


def remove_statistics(xml: bytes) -> bytes:
    """Return `xml` without the bands' statistics, which describe the hazy samples."""
    return ITEM_PATTERN.sub(
        lambda item: b"" if STATISTICS_PATTERN.search(item[1]) else item[0], xml
    )


def remove_descriptive_items(xml: bytes) -> bytes:
    """Return only the bands' colours, scales, offsets and units, or b"" if there are none."""
    items = [item[0] for item in ITEM_PATTERN.finditer(xml) if STRUCTURAL_PATTERN.search(item[1])]
    return b"<GDALMetadata>%b</GDALMetadata>" % b"".join(items) if items else b""


def find_colour_indices(xml: bytes, band_count: int) -> tuple[int, ...] | None:
    """Return the indices of the red, green and blue bands, if `xml` declares all three."""
    names_by_index = {}
    for attributes, value in ITEM_PATTERN.findall(xml):
        band_index = BAND_INDEX_PATTERN.search(attributes)
        if band_index and b'role="colorinterp"' in attributes:
            names_by_index[int(band_index[1])] = value.lower()
    names = [names_by_index.get(index) for index in range(band_count)]
    return tuple(map(names.index, COLOUR_NAMES)) if set(COLOUR_NAMES) <= set(names) else None
