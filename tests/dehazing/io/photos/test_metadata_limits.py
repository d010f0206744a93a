"""Malformed, oversized and repeated metadata and auxiliary images."""

import io
import struct
import tracemalloc
import zlib
from xml.dom.expatbuilder import ExpatBuilderNS

import numpy as np
import pytest
from PIL import Image

from dehazing import DehazingError
from dehazing.io.photos import ultra_hdr
from dehazing.io.photos.jpeg_segments import (
    APP1,
    APP2,
    START_OF_IMAGE,
    XMP_HEADER,
    serialize_segments,
)
from dehazing.io.photos.photo import Block, GainMap
from dehazing.io.photos.tiff_structure import UNDEFINED
from dehazing.io.photos.xmp import make_packet
from dehazing.photos import Photo, read_photo, write_photo

PNG_HEADER_BYTES = 33
MPF_ENTRIES_TAG = 0xB002
MPF_ENTRY_BYTES = 16
FORMATS = ["jpeg", "png", "tiff", "webp", "avif", "heic", "jxl"]
GAIN_MAP_SEGMENT = Block(APP2, ultra_hdr.ISO_HEADER + bytes(4))


def encode_image(pixels, file_format="jpeg"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, file_format)
    return file.getvalue()


def insert_segments(content, segments):
    return START_OF_IMAGE + serialize_segments(segments) + content.removeprefix(START_OF_IMAGE)


def write_png(path, pixels, chunks):
    content = encode_image(pixels, "png")
    inserted = b"".join(
        len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)
        for name, data in chunks
    )
    path.write_bytes(content[:PNG_HEADER_BYTES] + inserted + content[PNG_HEADER_BYTES:])
    return path


def write_jpeg(path, pixels, packets):
    segments = [Block(APP1, XMP_HEADER + xmp) for xmp in packets]
    path.write_bytes(insert_segments(encode_image(pixels), segments))
    return path


def write_multi_picture_jpeg(path, pixels, appended_image, entry_count=1):
    """Write a JPEG whose MPF index lists `appended_image` `entry_count` times."""
    primary_image = encode_image(pixels)
    entries_size = MPF_ENTRY_BYTES * (1 + entry_count)
    entries_offset = 26  # After the TIFF header and a directory with one tag.
    tiff_header = b"MM\0*" + (8).to_bytes(4)
    directory = struct.pack(">HHHII4x", 1, MPF_ENTRIES_TAG, UNDEFINED, entries_size, entries_offset)
    image_offset = entries_offset + entries_size + len(primary_image) - len(START_OF_IMAGE)
    primary_entry = bytes(MPF_ENTRY_BYTES)
    appended_entry = struct.pack(">3I4x", 0, len(appended_image), image_offset)
    index = b"MPF\0" + tiff_header + directory + primary_entry + entry_count * appended_entry
    path.write_bytes(insert_segments(primary_image, [Block(APP2, index)]) + appended_image)
    return path


def make_rotated_packet(body):
    """Return XMP with an orientation of 6, and with the XML `body` in its description."""
    namespaces = 'xmlns:a="u:a" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"'
    return make_packet(
        f'<rdf:Description {namespaces} tiff:Orientation="6">{body}</rdf:Description>'
    )


def record_calls(monkeypatch, target, name):
    """Wrap the function `name` of `target`, and return a list of the arguments of its calls."""
    calls = []
    function = getattr(target, name)

    def record_call(*arguments):
        calls.append(arguments)
        return function(*arguments)

    monkeypatch.setattr(target, name, record_call)
    return calls


NON_ASCII_PACKET = make_rotated_packet("<a:b>霧</a:b>").decode()
UNUSUAL_PACKETS = {
    "shift_jis": f'<?xml version="1.0" encoding="Shift_JIS"?>{NON_ASCII_PACKET}'.encode(
        "shift_jis"
    ),
    "unknown encoding": f'<?xml version="1.0" encoding="x-none"?>{NON_ASCII_PACKET}'.encode(),
    "false utf-16": f'<?xml version="1.0" encoding="UTF-16"?>{NON_ASCII_PACKET}'.encode(),
    "utf-16": f'<?xml version="1.0" encoding="UTF-16"?>{NON_ASCII_PACKET}'.encode("utf-16"),
    "utf-16-le": NON_ASCII_PACKET.encode("utf-16-le"),
    "deep": make_rotated_packet("<a:b>" * 2000 + "霧" + "</a:b>" * 2000),
    "dtd": f'<!DOCTYPE x [<!ENTITY e "e">]>{NON_ASCII_PACKET}'.encode(),
    "space in namespace": NON_ASCII_PACKET.replace("u:a", "u: a b").encode(),
    "malformed": NON_ASCII_PACKET[:-5].encode(),
}


@pytest.mark.parametrize("name", UNUSUAL_PACKETS)
def test_unusual_xmp_is_copied_as_utf8_without_its_orientation(tmp_path, hazy, name):
    photo = read_photo(write_jpeg(tmp_path / "in.jpg", hazy[:16, :24], [UNUSUAL_PACKETS[name]]))
    for file_format in FORMATS:
        write_photo(photo, tmp_path / "out", file_format=file_format)
        result = read_photo(tmp_path / "out")
        assert result.pixels.shape == (16, 24, 3)
        assert "霧".encode() in result.metadata.xmp
        assert b'Orientation="6"' not in result.metadata.xmp


def test_unparseable_xmp_is_written_together_with_a_gain_map(tmp_path, hazy):
    description = make_packet('<rdf:Description xmlns:g="http://ns.adobe.com/hdr-gain-map/1.0/"/>')
    gain_map = GainMap(hazy[..., :1].copy(), (Block(APP1, XMP_HEADER + description),))
    photo = Photo(hazy, gain_map=gain_map).with_metadata(xmp=UNUSUAL_PACKETS["malformed"])
    write_photo(photo, tmp_path / "out.jpg")
    assert UNUSUAL_PACKETS["malformed"] in (tmp_path / "out.jpg").read_bytes()
    with Image.open(tmp_path / "out.jpg") as result:
        assert b'Semantic="GainMap"' in result.info["xmp"]


def test_merging_many_xmp_segments_does_not_reparse_them(tmp_path, hazy, monkeypatch):
    packets = [make_rotated_packet(f"<a:p{index}/>") for index in range(300)]
    path = write_jpeg(tmp_path / "in.jpg", hazy, [*packets, b"<malformed"])
    calls = record_calls(monkeypatch, ExpatBuilderNS, "parseString")
    photo = read_photo(path)
    assert all(f"<a:p{index}/>".encode() in photo.metadata.xmp for index in range(300))
    assert sum(len(text) for _, text in calls) < 3 * sum(map(len, packets))
    assert photo.dropped == ("unreadable XMP",)


def test_xmp_with_too_many_nodes_is_copied_unparsed(tmp_path, hazy, monkeypatch):
    xmp = make_packet("<a/>" * 100_000)
    chunk = b"zTXt", b"XML:com.adobe.xmp\0\0" + zlib.compress(xmp)
    calls = record_calls(monkeypatch, ExpatBuilderNS, "parseString")
    assert read_photo(write_png(tmp_path / "in.png", hazy, [chunk])).metadata.xmp == xmp
    assert not any(text for _, text in calls)


@pytest.mark.parametrize(
    ("name", "header"), [(b"zTXt", b"\0\0"), (b"iTXt", b"\0\1\0\0\0"), (b"iCCP", b"\0\0")]
)
def test_decompressed_png_metadata_is_bounded_in_total(tmp_path, hazy, name, header):
    data = header + zlib.compress(bytes(5_000_000))
    path = write_png(
        tmp_path / "in.png", hazy, [(name, b"k%d" % index + data) for index in range(40)]
    )
    tracemalloc.start()
    try:
        with pytest.raises(DehazingError, match="metadata is over the limit of 16 MB"):
            read_photo(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50e6


@pytest.mark.parametrize(
    "chunk",
    [
        (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(b" \n" * 500_000)),
        (b"tEXt", b"Raw profile type exif\0\nexif\n" + b"9" * 5000 + b"\n00"),
        (b"zTXt", b"Title\0\0not zlib"),
        (b"cICP", b"\1"),
        (b"cHRM", b"\1" * 32),
        (b"cHRM", b"\1" * 7),
        (b"gAMA", b"\0\0\0\1"),
    ],
    ids=lambda chunk: chunk[0].decode(),
)
def test_invalid_png_chunks_are_ignored(tmp_path, hazy, chunk):
    photo = read_photo(write_png(tmp_path / "in.png", hazy, [chunk]))
    np.testing.assert_array_equal(photo.displayed(), hazy)


def test_block_counts_are_bounded(tmp_path, hazy):
    jpeg_path = write_jpeg(tmp_path / "in.jpg", hazy, [b""] * 10_001)
    png_path = write_png(tmp_path / "in.png", hazy, [(b"tEXt", b"k\0")] * 10_001)
    for path in (jpeg_path, png_path):
        with pytest.raises(DehazingError, match="limit of 10,000"):
            read_photo(path)


def test_only_the_first_gain_map_is_decoded(tmp_path, hazy, monkeypatch):
    image = insert_segments(encode_image(hazy[..., 0]), [GAIN_MAP_SEGMENT])
    calls = record_calls(monkeypatch, ultra_hdr, "decode_jpeg")
    photo = read_photo(write_multi_picture_jpeg(tmp_path / "in.jpg", hazy, image, 1000))
    assert photo.gain_map.pixels.shape == (83, 121, 1)
    assert len(calls) == 1
    assert photo.dropped == ("additional images",)


@pytest.mark.parametrize("defect", ["truncated", "oversized"])
def test_invalid_gain_map_is_reported_as_dropped(tmp_path, hazy, defect):
    if defect == "truncated":
        image = encode_image(hazy[..., 0])[:-300]
    else:
        image = encode_image(np.zeros((2000, 2000), np.uint8))
    image = insert_segments(image, [GAIN_MAP_SEGMENT])
    photo = read_photo(write_multi_picture_jpeg(tmp_path / "in.jpg", hazy, image))
    assert photo.gain_map is None
    assert photo.dropped == ("damaged or oversized gain maps",)
