"""Metadata is copied completely. ExifTool is the independent reader."""

import json
import re
import struct

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin
from tifffile import DATATYPE

from dehazing.photos import Photo, read_photo, write_photo

SUFFIXES = ["jpg", "png", "tif", "webp", "avif", "heic"]
EXIFTOOL_ASSIGNMENTS = [
    "-EXIF:Rating=4",
    "-EXIF:HostComputer=Phone",
    "-EXIF:SerialNumber=0042",
    "-EXIF:ExposureCompensation=-0.7",
    "-EXIF:UserComment=Brume légère",
    "-EXIF:LensInfo=14 42 3.5 5.6",
    "-GPSLatitude=48.85",
    "-GPSLatitudeRef=N",
    "-GPSAltitude=35",
    "-GPSAltitudeRef=0",
    "-XMP:Subject=霧",
    "-XMP:GPSLongitude=2.35",
    "-IPTC:Caption-Abstract=Dawn",
    "-Comment=Note",
]
UNSUPPORTED_FEATURES_BY_SUFFIX = {
    "jpg": [],
    "png": [],
    "tif": ["comments"],
    "webp": ["IPTC", "comments"],
    "avif": ["IPTC", "comments"],
    "heic": ["IPTC", "comments"],
}
EXIFTOOL_GROUPS_BY_FEATURE = {"IPTC": "IPTC", "comments": "File"}
PANASONIC_LENS_TYPE = 0x51
MODEL_PIXEL_SCALE = 33550
MODEL_TIEPOINT = 33922
GEO_KEY_DIRECTORY = 34735
GEOTIFF_TAGS = [
    (MODEL_PIXEL_SCALE, DATATYPE.DOUBLE, 3, (0.05, 0.05, 0), True),
    (MODEL_TIEPOINT, DATATYPE.DOUBLE, 6, (0, 0, 0, 500_000, 100_000, 0), True),
    (GEO_KEY_DIRECTORY, DATATYPE.SHORT, 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32631), True),
]
# Tags that describe the source's pixels or file layout, and so are not expected in the output.
IGNORED_TAG_PATTERN = re.compile(
    r"SourceFile|ExifTool:|File:(?!Comment)|IFD1|MPF|MPImage|Adobe:|QuickTime|Meta:|RIFF|XMP-Container"
    r"|.*:(Orientation|(Exif)?Image(Width|Height)|.*Thumbnail.*|HasExtendedXMP)|XMP-hdrgm|ICC"
    r"|PNG:(BitDepth|ColorType|Palette|Interlace|SignificantBits|Transparency|BackgroundColor)"
    r"|IFD0:(Strip|Tile|Rows|Bits|Sample|Compression|Photometric|FillOrder|InkSet|PageNumber)"
)


@pytest.fixture
def read_tags(exiftool):
    """Return a function that gives a dictionary per file, with keys of the form "group:name"."""

    def run_exiftool(*paths):
        options = "-j -a -G1 -n -b --System:all --Composite:all".split()
        return [
            {name: value for name, value in tags.items() if not IGNORED_TAG_PATTERN.match(name)}
            for tags in json.loads(exiftool(*options, *paths))
        ]

    return run_exiftool


def make_directory(*entries):
    """Return a little-endian IFD. An entry is a tag code, a field type, a count and an offset."""
    encoded_entries = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return struct.pack("<H", len(entries)) + encoded_entries + bytes(4)


def save_with_maker_note(pixels, path):
    """Save a JPEG with a Panasonic MakerNote, whose offset is relative to the TIFF header."""
    make_offset = 38
    exif_directory_offset = 48
    maker_note_offset = 66
    lens_type_offset = 96
    make = b"Panasonic\0"
    lens_type = b"Zoom 14\0"
    first_directory = make_directory(
        (ExifTags.Base.Make, DATATYPE.ASCII, len(make), make_offset),
        (ExifTags.IFD.Exif, DATATYPE.LONG, 1, exif_directory_offset),
    )
    maker_note_directory = make_directory(
        (PANASONIC_LENS_TYPE, DATATYPE.ASCII, len(lens_type), lens_type_offset)
    )
    maker_note = b"Panasonic\0\0\0" + maker_note_directory + lens_type
    exif_directory = make_directory(
        (ExifTags.Base.MakerNote, DATATYPE.UNDEFINED, len(maker_note), maker_note_offset)
    )
    exif = b"II*\0\x08\0\0\0" + first_directory + make + exif_directory + maker_note
    Image.fromarray(pixels).save(path, exif=b"Exif\0\0" + exif)


def find_changed_groups(input_tags, output_tags):
    """Return the groups with a missing or changed tag, except JFIF, which only JPEG has."""
    changed_names = [name for name, value in input_tags.items() if output_tags.get(name) != value]
    return {name.split(":")[0] for name in changed_names} - {"JFIF"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_tag_is_copied_or_reported(tmp_path, hazy, exiftool, read_tags, dehaze, suffix):
    input_path = tmp_path / "in.jpg"
    output_path = tmp_path / f"out.{suffix}"
    save_with_maker_note(hazy, input_path)
    exiftool("-m", "-overwrite_original", *EXIFTOOL_ASSIGNMENTS, input_path)
    status, _, notes = dehaze(input_path, "-o", output_path)
    assert status == 0

    input_tags, output_tags = read_tags(input_path, output_path)
    assert input_tags["Panasonic:LensType"] == "Zoom 14"
    assert input_tags["IFD0:Rating"] == 4
    output_tags["File:Comment"] = output_tags.get("File:Comment") or output_tags.get("PNG:Comment")
    unsupported_features = UNSUPPORTED_FEATURES_BY_SUFFIX[suffix]
    expected_groups = {EXIFTOOL_GROUPS_BY_FEATURE[feature] for feature in unsupported_features}
    assert find_changed_groups(input_tags, output_tags) == expected_groups
    expected_lists = [", ".join(unsupported_features)] if unsupported_features else []
    assert [note.partition(" cannot hold ")[2] for note in notes] == expected_lists

    write_photo(read_photo(output_path), tmp_path / "round_trip.jpg")
    (round_trip_tags,) = read_tags(tmp_path / "round_trip.jpg")
    assert find_changed_groups(input_tags, round_trip_tags) <= expected_groups


@pytest.mark.parametrize("text_length", [62_000, 200_000])
@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp"])
def test_large_xmp_is_copied(tmp_path, hazy, exiftool, read_tags, text_length, suffix):
    input_path = tmp_path / "in.jpg"
    output_path = tmp_path / f"out.{suffix}"
    Image.fromarray(hazy).save(input_path)
    (tmp_path / "text").write_text("x" * text_length)
    exiftool(f"-XMP:Description<={tmp_path}/text", "-XMP:Rating=3", input_path)
    write_photo(read_photo(input_path), output_path)
    (output_tags,) = read_tags(output_path)
    assert len(output_tags["XMP-dc:Description"]) == text_length
    assert output_tags["XMP-xmp:Rating"] == 3
    with Image.open(output_path) as result:  # Pillow reads only the standard packet.
        assert b"Rating" in result.info["xmp"]


@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"bigtiff": True}, {"description": "x" * 90_000}]
)
def test_geotiff_keeps_its_georeferencing(tmp_path, hazy, dehaze, options):
    tifffile.imwrite(tmp_path / "map.tif", hazy, extratags=GEOTIFF_TAGS, metadata=None, **options)
    status, _, _ = dehaze(tmp_path / "map.tif")
    assert status == 0
    with tifffile.TiffFile(tmp_path / "map_dehazed.tif") as file:
        page = file.pages[0]
        assert page.description == options.get("description", "")
        for code, field_type, _, value, _ in GEOTIFF_TAGS:
            assert page.tags[code].value == value
            assert page.tags[code].dtype == field_type


def test_png_text_is_copied_to_png_and_reported_for_jpeg(tmp_path, hazy):
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Author", "Zoë")
    png_info.add_text("Software", "Editor " * 50, zip=True)
    png_info.add_itxt("Title", "霧", lang="ja")
    Image.fromarray(hazy).save(tmp_path / "in.png", pnginfo=png_info, dpi=(300, 300))
    photo = read_photo(tmp_path / "in.png")
    assert write_photo(photo, tmp_path / "out.png") == []
    assert write_photo(photo, tmp_path / "out.jpg") == ["PNG's text"]
    with Image.open(tmp_path / "in.png") as original, Image.open(tmp_path / "out.png") as result:
        assert result.info == original.info


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_strip_metadata_removes_all_locations(tmp_path, hazy, exiftool, read_tags, dehaze, suffix):
    input_path = tmp_path / f"in.{suffix}"
    if suffix == "tif":
        tifffile.imwrite(input_path, hazy, extratags=GEOTIFF_TAGS)
    else:
        write_photo(Photo(hazy), input_path)
    location_assignments = [
        "-GPSLatitude=48.85",
        "-XMP:City=Paris",
        "-IPTC:City=Paris",
        "-Comment=Paris",
        "-PNG:Description=Paris",
    ]
    exiftool(*location_assignments, input_path)
    status, _, _ = dehaze(input_path, "--strip_metadata")
    assert status == 0
    output_path = tmp_path / f"in_dehazed.{suffix}"
    assert not re.search("GPS|Geo|TiePoint|Paris", json.dumps(read_tags(output_path)))
    assert b"Paris" not in output_path.read_bytes()


def test_dropped_motion_clips_and_depth_maps_are_reported_in_one_line(tmp_path, hazy, dehaze):
    (tmp_path / "in").mkdir()
    namespace = "http://ns.google.com/photos/1.0"
    properties = [("camera", "MotionPhoto"), ("camera", "MotionPhoto"), ("depthmap", "Near")]
    for index, (schema, name) in enumerate(properties):
        packet = '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        packet += f'<r:Description xmlns:g="{namespace}/{schema}/" g:{name}="1"/></r:RDF>'
        Image.fromarray(hazy).save(tmp_path / f"in/{index}.jpg", xmp=packet.encode())
    status, _, (line,) = dehaze(tmp_path / "in")
    assert status == 0
    assert "motion clips (in 2 of the photos), depth maps (in 1 of the photos)" in line
    assert b"MotionPhoto" not in (tmp_path / "in_dehazed/0.jpg").read_bytes()


def test_sample_files_keep_every_tag(sample_paths, tmp_path, read_tags):
    for path in sample_paths:
        photo = read_photo(path)
        write_photo(photo, tmp_path / path.name, file_format=photo.source_format)
    inputs = read_tags(*sample_paths)
    outputs = read_tags(*(tmp_path / path.name for path in sample_paths))
    for path, input_tags, output_tags in zip(sample_paths, inputs, outputs, strict=True):
        assert {name: output_tags.get(name) for name in input_tags} == input_tags, path
    assert np.mean([len(output_tags) for output_tags in outputs]) > 5
