"""Encodes a JPEG's pixels on several threads.

Horizontal strips are encoded as separate JPEGs, with a restart marker after every row of MCUs
(minimum coded units). A restart resets the entropy coder, so the scans can be concatenated.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import cv2

from dehazing.io.photos import vips
from dehazing.io.photos.jpeg_segments import (
    BASELINE_FRAME,
    END_OF_IMAGE,
    EXTENDED_FRAME,
    RESTART_MARKER_COUNT,
    find_segment_end,
    parse_segments,
)
from dehazing.io.photos.library_errors import translate_encoder_errors
from dehazing.io.photos.photo import Block, Photo

MIN_FULL_CHROMA_QUALITY = 90  # Lower qualities use 4:2:0 subsampling.
MCU_SIZE = 8  # Pixels.
SUBSAMPLED_MCU_SIZE = 16  # Pixels.
MIN_STRIP_HEIGHT = 256  # Pixels.
LAST_RESTART_MARKER = b"\xff\xd7"
FRAME_HEIGHT_FIELD = slice(1, 3)  # In a frame header's payload.

type ScanBuffers = list[bytes | memoryview]


def encode_pixels(photo: Photo, quality: int) -> tuple[list[Block], ScanBuffers]:
    """Return the header segments, and the buffers from the scan's marker to the end of the image.

    The segments include the ICC profile, but no other metadata of `photo`.
    """
    first_strip, *other_strips = _encode_strips(photo, quality)
    segments, scan_offset = parse_segments(first_strip)
    scan: ScanBuffers = [memoryview(first_strip)[scan_offset : -len(END_OF_IMAGE)]]
    for strip in other_strips:
        _, scan_offset = parse_segments(strip)
        data_offset = find_segment_end(strip, scan_offset)
        scan.append(LAST_RESTART_MARKER)
        scan.append(memoryview(strip)[data_offset : -len(END_OF_IMAGE)])
    scan.append(END_OF_IMAGE)
    return [_replace_frame_height(segment, len(photo.pixels)) for segment in segments], scan


def _encode_strips(photo: Photo, quality: int) -> list[bytes]:
    """Return a complete JPEG for each strip, from top to bottom."""
    image = vips.to_image(photo)
    is_subsampled = quality < MIN_FULL_CHROMA_QUALITY and not photo.grey
    mcu_size = SUBSAMPLED_MCU_SIZE if is_subsampled else MCU_SIZE
    thread_count = cv2.getNumThreads()
    # Restart markers are numbered cyclically from 0, so a strip must span whole cycles.
    cycle_height = mcu_size * RESTART_MARKER_COUNT
    min_height = max(image.height / thread_count, MIN_STRIP_HEIGHT)
    strip_height = cycle_height * math.ceil(min_height / cycle_height)

    def encode_strip(top: int) -> bytes:
        strip = image.crop(0, top, image.width, min(strip_height, image.height - top))
        with translate_encoder_errors():
            content = strip.jpegsave_buffer(
                Q=quality,
                restart_interval=math.ceil(image.width / mcu_size),
                subsample_mode="on" if is_subsampled else "off",
                keep="icc",
            )
        return bytes(content)

    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(encode_strip, range(0, image.height, strip_height)))


def _replace_frame_height(segment: Block, height: int) -> Block:
    """Return a frame header with `height` instead of a strip's height, or any other `segment`."""
    if segment.identifier not in (BASELINE_FRAME, EXTENDED_FRAME):
        return segment
    payload = bytearray(segment.payload)
    payload[FRAME_HEIGHT_FIELD] = height.to_bytes(2)
    return Block(segment.identifier, bytes(payload))
