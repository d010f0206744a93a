"""Rebuilds a HEIC or AVIF file with only its primary image, without decoding it.

The new file is built from a list of what to keep, so that metadata of an unknown type is omitted.
The box layouts are those of ISO/IEC 14496-12 and 23008-12.
"""

import io
import struct
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from dehazing.io.photos.boxes import HEADER_BYTES, iterate_payloads, make_box
from dehazing.io.photos.heif_items import (
    FILE_OFFSET_METHOD,
    VERSION_AND_FLAGS_BYTES,
    iterate_extents,
)

# The item properties that affect the decoded pixels or their colours.
IMAGE_PROPERTIES = frozenset(
    b"a1lx a1op amve auxC av1C cclv clap clli colr hvcC imir irot ispe lsel mdcv pasp pixi".split()
)
ALPHA_TYPES = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")
DERIVED_IMAGE_REFERENCE = b"dimg"
AUXILIARY_IMAGE_REFERENCE = b"auxl"
VERSION_0 = bytes(VERSION_AND_FLAGS_BYTES)
VERSION_1 = b"\1\0\0\0"
PICTURE_HANDLER = VERSION_0 + bytes(4) + b"pict" + bytes(13)
OFFSET_AND_LENGTH_SIZES = b"\x44\0"  # 4 bytes each, with no base offset and no extent index.
WIDE_INDEX_FLAG = 1  # In `ipma`: an association takes 2 bytes.
WIDE_ESSENTIAL_BIT = 0x8000
ITEM_TYPE_BYTES = 4
PROTECTION_INDEX_BYTES = 2


class _Reference(NamedTuple):
    reference_type: bytes
    from_id: int
    to_ids: list[int]


class _FullBoxReader:
    """Reads the big-endian fields of a box that starts with a version and flags."""

    def __init__(self, payload: bytes) -> None:
        self._stream = io.BytesIO(payload)
        self.version = self.read_integer(1)
        self.flags = self.read_integer(3)

    def read_integer(self, byte_count: int) -> int:
        """Return the next `byte_count` bytes as an unsigned integer."""
        return int.from_bytes(self._stream.read(byte_count))

    def read_id(self, first_wide_version: int = 1) -> int:
        """Return the next item ID or count, which has 32 bits from `first_wide_version` on."""
        return self.read_integer(4 if self.version >= first_wide_version else 2)

    def read_bytes(self, byte_count: int = -1) -> bytes:
        """Return the next `byte_count` bytes, or all the remaining ones."""
        return self._stream.read(byte_count)


def strip_heif(content: bytes) -> bytes:
    """Return the file `content` with only the primary image, its tiles and its alpha."""
    file_boxes = dict(iterate_payloads(content))
    meta = dict(iterate_payloads(file_boxes[b"meta"][VERSION_AND_FLAGS_BYTES:]))
    property_boxes = dict(iterate_payloads(meta[b"iprp"]))
    properties = list(iterate_payloads(property_boxes[b"ipco"]))
    associations = _parse_associations(property_boxes[b"ipma"])
    references = list(_parse_references(meta.get(b"iref", VERSION_0)))
    primary_id = _FullBoxReader(meta[b"pitm"]).read_id()

    alpha_indices = {
        index
        for index, (box_type, payload) in enumerate(properties, 1)
        if box_type == b"auxC" and payload[VERSION_AND_FLAGS_BYTES:].startswith(ALPHA_TYPES)
    }
    alpha_ids = {
        item_id for item_id in associations if associations[item_id].keys() & alpha_indices
    }
    item_ids = _find_required_items(primary_id, references, alpha_ids)
    new_ids = {item_id: new_id for new_id, item_id in enumerate(sorted(item_ids), 1)}

    item_data = dict.fromkeys(new_ids, b"")
    for extent in iterate_extents(meta[b"iloc"]):
        if extent.item_id in item_ids:
            container = content if extent.method == FILE_OFFSET_METHOD else meta[b"idat"]
            end = extent.offset + extent.length if extent.length else None
            item_data[extent.item_id] += container[extent.offset : end]

    meta_boxes = [
        make_box(b"hdlr", PICTURE_HANDLER),
        make_box(b"pitm", VERSION_0 + new_ids[primary_id].to_bytes(2)),
        _make_item_information(meta[b"iinf"], new_ids),
        _make_references(references, new_ids),
        _make_properties(properties, associations, new_ids),
    ]

    def make_head(data_offset: int) -> bytes:
        locations = _make_locations(list(item_data.values()), data_offset)
        meta_box = make_box(b"meta", b"".join([VERSION_0, *meta_boxes, locations]))
        return make_box(b"ftyp", file_boxes[b"ftyp"]) + meta_box

    head = make_head(len(make_head(0)) + HEADER_BYTES)
    return head + make_box(b"mdat", b"".join(item_data.values()))


def _find_required_items(
    primary_id: int, references: list[_Reference], alpha_ids: Set[int]
) -> set[int]:
    """Return the primary item, and transitively the inputs and the alpha of each required item."""
    item_ids = {primary_id}
    previous_count = 0
    while len(item_ids) > previous_count:
        previous_count = len(item_ids)
        for reference_type, from_id, to_ids in references:
            if reference_type == DERIVED_IMAGE_REFERENCE and from_id in item_ids:
                item_ids.update(to_ids)
            is_alpha = reference_type == AUXILIARY_IMAGE_REFERENCE and from_id in alpha_ids
            if is_alpha and item_ids.intersection(to_ids):
                item_ids.add(from_id)
    return item_ids


def _parse_references(payload: bytes) -> Iterator[_Reference]:
    version_and_flags = payload[:VERSION_AND_FLAGS_BYTES]
    for reference_type, fields in iterate_payloads(payload[VERSION_AND_FLAGS_BYTES:]):
        reader = _FullBoxReader(version_and_flags + fields)
        from_id = reader.read_id()
        to_ids = [reader.read_id() for _ in range(reader.read_integer(2))]
        yield _Reference(reference_type, from_id, to_ids)


def _parse_associations(payload: bytes) -> dict[int, dict[int, bool]]:
    """Return, by item ID, whether each of its properties is essential, by index from 1."""
    reader = _FullBoxReader(payload)
    byte_count = 2 if reader.flags & WIDE_INDEX_FLAG else 1
    essential_bit = 1 << (8 * byte_count - 1)
    associations = {}
    for _ in range(reader.read_integer(4)):
        item_id = reader.read_id()
        values = [reader.read_integer(byte_count) for _ in range(reader.read_integer(1))]
        associations[item_id] = {value % essential_bit: value >= essential_bit for value in values}
    return associations


def _make_item_information(payload: bytes, new_ids: Mapping[int, int]) -> bytes:
    """Return an `iinf` box with the types of the items in `new_ids`, without their names."""
    reader = _FullBoxReader(payload)
    reader.read_id()  # The count.
    entries = []
    for _, entry_payload in iterate_payloads(reader.read_bytes()):
        entry = _FullBoxReader(entry_payload)
        item_id = entry.read_id(first_wide_version=3)
        entry.read_bytes(PROTECTION_INDEX_BYTES)
        if item_id in new_ids:
            item_type = entry.read_bytes(ITEM_TYPE_BYTES)
            fields = struct.pack(">BxHH2x4sx", 2, entry.flags & 1, new_ids[item_id], item_type)
            entries.append(make_box(b"infe", fields))  # Version 2, with the flag "hidden".
    return make_box(b"iinf", b"".join([VERSION_0, len(entries).to_bytes(2), *entries]))


def _make_references(references: list[_Reference], new_ids: Mapping[int, int]) -> bytes:
    """Return an `iref` box of the references among the items in `new_ids`, or b"" for none."""
    entries = []
    for reference_type, from_id, to_ids in references:
        kept_ids = [new_ids[to_id] for to_id in to_ids if to_id in new_ids]
        if from_id in new_ids and kept_ids:
            values = [new_ids[from_id], len(kept_ids), *kept_ids]
            entries.append(make_box(reference_type, struct.pack(f">{len(values)}H", *values)))
    return make_box(b"iref", b"".join([VERSION_0, *entries])) if entries else b""


def _make_properties(
    properties: list[tuple[bytes, bytes]],
    associations: Mapping[int, Mapping[int, bool]],
    new_ids: Mapping[int, int],
) -> bytes:
    """Return an `iprp` box with the IMAGE_PROPERTIES and the essential ones of the kept items."""
    new_indices: dict[int, int] = {}
    entries = []
    for item_id, new_id in new_ids.items():
        values = []
        for index, is_essential in associations.get(item_id, {}).items():
            if index and (is_essential or properties[index - 1][0] in IMAGE_PROPERTIES):
                new_index = new_indices.setdefault(index, len(new_indices) + 1)
                values.append(new_index | WIDE_ESSENTIAL_BIT if is_essential else new_index)
        entries.append(struct.pack(f">HB{len(values)}H", new_id, len(values), *values))
    container = b"".join(make_box(*properties[index - 1]) for index in new_indices)
    header = struct.pack(">II", WIDE_INDEX_FLAG, len(entries))
    association_box = make_box(b"ipma", b"".join([header, *entries]))
    return make_box(b"iprp", make_box(b"ipco", container) + association_box)


def _make_locations(item_data: list[bytes], data_offset: int) -> bytes:
    """Return an `iloc` box for items with IDs from 1, stored in order from `data_offset`."""
    fields = [VERSION_1, OFFSET_AND_LENGTH_SIZES, len(item_data).to_bytes(2)]
    for item_id, data in enumerate(item_data, 1):
        # The ID, the construction method and the data reference, and then one extent.
        fields.append(struct.pack(">H4xHII", item_id, 1, data_offset, len(data)))
        data_offset += len(data)
    return make_box(b"iloc", b"".join(fields))
