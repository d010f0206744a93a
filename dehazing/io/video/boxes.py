"""Copies the boxes of an MP4 or MOV that FFmpeg drops: tags, apertures, 360° and data formats."""

import dataclasses
import os
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from dehazing.errors import DehazingError
from dehazing.io.video.options import VideoOptions

HEADER = struct.Struct(">I4s")  # The box's size in bytes, header included, and its name.
LARGE_HEADER = struct.Struct(">I4sQ")  # The same, followed by a 64-bit size.
LARGE_SIZE_MARKER = 1  # The 32-bit size of a box with a LARGE_HEADER.
# The boxes that have children, and the bytes of data that precede the first child.
PARENT_DATA_BYTES = {b"moov": 0, b"trak": 0, b"mdia": 0, b"minf": 0, b"stbl": 0, b"stsd": 8}
MAX_DEPTH = len(PARENT_DATA_BYTES)  # In a valid file, no parent contains a box of its type.
VIDEO_ENTRY_DATA_BYTES = 78  # The fixed fields of a video sample description.
HANDLER_TYPE_SLICE = slice(8, 12)  # Of the data of an hdlr box.
SAMPLE_TABLE_PATH = (b"mdia", b"minf", b"stbl")  # From a trak box.
# FFmpeg writes valid sample descriptions for these tracks: video, audio and subtitles.
MEDIA_HANDLER_TYPES = (b"vide", b"soun", b"text", b"sbtl", b"subt", b"subp", b"clcp")
TAG_BOXES = (b"meta", b"udta")
APERTURE_BOX = b"clap"
DISPLAY_BOXES: tuple[bytes, ...] = (b"sv3d", b"st3d", b"vexu", b"hfov", b"mdcv", b"clli", b"amve")
SPHERICAL_V1_UUID = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")


@dataclasses.dataclass
class Box:
    """A box of an ISO base media file. `data` is the part of its body before its `children`."""

    name: bytes
    data: bytes
    children: list[Box]

    def find_children(self, name: bytes) -> list[Box]:
        """Return the children called `name`."""
        return [child for child in self.children if child.name == name]

    def find_descendant(self, *path: bytes) -> Box:
        """Follow the first child of each name in `path`. Return an empty box if one is missing."""
        box = self
        for name in path:
            matches = box.find_children(name)
            box = matches[0] if matches else Box(name, b"", [])
        return box

    def copy_children(self, source: Box, *names: bytes) -> None:
        """Copy the children of `source` that have one of `names`.

        They replace this box's children of the same name, at the same index, or are appended.
        """
        for name in names:
            replacements = source.find_children(name)
            if not replacements:
                continue
            child_names = [child.name for child in self.children]
            index = child_names.index(name) if name in child_names else len(child_names)
            self.children = [child for child in self.children if child.name != name]
            self.children[index:index] = replacements

    def __bytes__(self) -> bytes:
        body = self.data + b"".join(map(bytes, self.children))
        return HEADER.pack(HEADER.size + len(body), self.name) + body


def restore_boxes(
    source: Path, target: Path, track_indices: Mapping[int, int], options: VideoOptions
) -> None:
    """Copy into `target` the boxes of `source` that FFmpeg has dropped.

    Args:
        source: The original MP4 or MOV.
        target: The transcoded MP4 or MOV, whose last box must be moov. It is changed in place.
        track_indices: The output stream's index for the index of each stream that was kept.
        options: TAG_BOXES are copied with `keep_tags`, and apertures without `max_size`.
    """
    with source.open("rb") as source_file, target.open("r+b") as target_file:
        source_movie, _ = _read_movie_box(source_file)
        target_movie, movie_offset = _read_movie_box(target_file)
        if options.keep_tags:
            target_movie.copy_children(source_movie, *TAG_BOXES)
        # FFmpeg omits tracks without samples, and gives the others their index plus 1 as ID.
        target_tracks = {
            _get_track_id(track) - 1: track for track in target_movie.find_children(b"trak")
        }
        for index, source_track in enumerate(source_movie.find_children(b"trak")):
            if index in track_indices and track_indices[index] in target_tracks:
                _restore_track(source_track, target_tracks[track_indices[index]], options)
        target_file.seek(movie_offset)
        target_file.write(bytes(target_movie))
        target_file.truncate()


def _get_track_id(track: Box) -> int:
    header = track.find_descendant(b"tkhd").data
    version = header[0]
    offset = 20 if version == 1 else 12  # Version 1 has 64-bit times before the ID.
    return int.from_bytes(header[offset : offset + 4])


def _restore_track(source: Box, target: Box, options: VideoOptions) -> None:
    if options.keep_tags:
        target.copy_children(source, *TAG_BOXES)
    target.children += [
        box for box in source.find_children(b"uuid") if box.data.startswith(SPHERICAL_V1_UUID)
    ]
    handler_type = source.find_descendant(b"mdia", b"hdlr").data[HANDLER_TYPE_SLICE]
    if handler_type == b"vide":
        _restore_display_boxes(source, target, keeps_aperture=options.max_size is None)
    elif handler_type not in MEDIA_HANDLER_TYPES:
        _restore_data_format(source, target)


def _restore_data_format(source_track: Box, target_track: Box) -> None:
    """Replace the generic description that FFmpeg gives a data track with the source's."""
    source_table = source_track.find_descendant(*SAMPLE_TABLE_PATH)
    target_track.find_descendant(*SAMPLE_TABLE_PATH).copy_children(source_table, b"stsd")
    source_media = source_track.find_descendant(b"mdia")
    target_track.find_descendant(b"mdia").copy_children(source_media, b"hdlr")


def _restore_display_boxes(source_track: Box, target_track: Box, keeps_aperture: bool) -> None:
    """Copy DISPLAY_BOXES from the source's first sample description to all of the target's."""
    box_names = DISPLAY_BOXES
    if keeps_aperture:
        box_names = (APERTURE_BOX, *DISPLAY_BOXES)
        target_track.copy_children(source_track, b"tapt")  # QuickTime's copy of its size.
    source_entries = source_track.find_descendant(*SAMPLE_TABLE_PATH, b"stsd").children
    if not source_entries:
        return
    source_entry = _parse_video_entry(source_entries[0])
    descriptions = target_track.find_descendant(*SAMPLE_TABLE_PATH, b"stsd")
    descriptions.children = [_parse_video_entry(entry) for entry in descriptions.children]
    for target_entry in descriptions.children:
        target_entry.copy_children(source_entry, *box_names)


def _parse_video_entry(entry: Box) -> Box:
    """Split a sample description of any video codec into its fixed fields and its boxes."""
    fixed_fields = entry.data[:VIDEO_ENTRY_DATA_BYTES]
    return Box(entry.name, fixed_fields, _parse_boxes(entry.data[VIDEO_ENTRY_DATA_BYTES:]))


def _read_movie_box(file: BinaryIO) -> tuple[Box, int]:
    """Return the moov box and its offset in `file`."""
    file_size = file.seek(0, os.SEEK_END)
    offset = 0
    while offset + LARGE_HEADER.size <= file_size:
        file.seek(offset)
        size, name, large_size = LARGE_HEADER.unpack(file.read(LARGE_HEADER.size))
        header_size = HEADER.size
        if size == LARGE_SIZE_MARKER:
            size = large_size
            header_size = LARGE_HEADER.size
        if name == b"moov":
            # A size of 0 means that the box ends with the file.
            size = min(size, file_size) if size else file_size
            file.seek(offset + header_size)
            body = file.read(max(0, size - header_size))
            return Box(name, b"", _parse_boxes(body, depth=1)), offset
        if size < HEADER.size:
            break
        offset += size
    raise DehazingError("its moov box was not found")


def _parse_boxes(content: bytes, depth: int = 0) -> list[Box]:
    boxes = []
    offset = 0
    while offset + HEADER.size <= len(content):
        size, name = HEADER.unpack_from(content, offset)
        end = offset + max(size, HEADER.size)
        body = content[offset + HEADER.size : end]
        has_children = name in PARENT_DATA_BYTES and depth < MAX_DEPTH
        data_size = PARENT_DATA_BYTES[name] if has_children else len(body)
        boxes.append(Box(name, body[:data_size], _parse_boxes(body[data_size:], depth + 1)))
        offset = end
    return boxes
