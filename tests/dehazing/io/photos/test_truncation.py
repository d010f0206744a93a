"""A truncated file gives the complete file's pixels or an error, on any number of threads."""

import functools
import io
import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from dehazing import DehazingError
from dehazing.photos import read_photo

THREAD_COUNT = 4
END_MARKER = b"\xff\xd9"
TIFF_COMPRESSIONS = "none lzw packbits zlib zstd lzma lerc jpeg webp png jpeg2000 jpegxl".split()
JPEG_OPTIONS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_rows": 1},
    "progressive with restarts": {"progressive": True, "restart_marker_blocks": 3},
}


class CompleteFile(NamedTuple):
    content: bytes
    pixels: np.ndarray | None


def encode_with_pillow(pixels, file_format, mode="RGB", **options):
    image = Image.fromarray(pixels).convert(mode, palette=Image.Palette.ADAPTIVE)
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def encode_with_tifffile(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def encode_heic(pixels, **options):
    height, width = pixels.shape[:2]
    heif = pillow_heif.from_bytes("RGB", (width, height), pixels.tobytes())
    file = io.BytesIO()
    heif.save(file, enc_params={"preset": "ultrafast"}, **options)
    return file.getvalue()


def encode_interlaced_png(pixels):
    return pyvips.Image.new_from_array(pixels).pngsave_buffer(interlace=True)


def encode_thumbnail_first(pixels):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(pixels[::8, ::8], metadata=None)
        writer.write(pixels, metadata=None)
    return file.getvalue()


def add_jpeg_quirk(content):
    """Make libjpeg warn before it reads any scan, with an unknown JFIF version."""
    return content.replace(b"JFIF\0\1", b"JFIF\0\3", 1)


def make_pillow_encoder(file_format, **options):
    return functools.partial(encode_with_pillow, file_format=file_format, **options)


ENCODERS = {
    **{
        f"jpeg {name}": make_pillow_encoder("jpeg", **options)
        for name, options in JPEG_OPTIONS.items()
    },
    "jpeg with a quirk": lambda pixels: add_jpeg_quirk(encode_with_pillow(pixels, "jpeg")),
    "png": make_pillow_encoder("png"),
    "png interlaced": encode_interlaced_png,
    "webp": make_pillow_encoder("webp"),
    "webp lossless": make_pillow_encoder("webp", lossless=True),
    "avif": make_pillow_encoder("avif", speed=10),
    "heic": encode_heic,
    "heic tiled": functools.partial(encode_heic, tile_size=64),
    "jxl": functools.partial(imagecodecs.jpegxl_encode, level=90),
    "jxl lossless": functools.partial(imagecodecs.jpegxl_encode, usecontainer=True),
    **{
        f"tiff {compression} {layout}": functools.partial(
            encode_with_tifffile, compression=compression, **{layout: size}
        )
        for compression in TIFF_COMPRESSIONS
        for layout, size in {"rowsperstrip": 16, "tile": (32, 32)}.items()
    },
    "bigtiff": functools.partial(encode_with_tifffile, bigtiff=True, compression="lzw"),
    "tiff thumbnail first": encode_thumbnail_first,
    **{
        f"tiff directory last {mode}": make_pillow_encoder(
            "tiff", mode=mode, compression="tiff_lzw"
        )
        for mode in ("RGB", "P", "YCbCr")
    },
}


@pytest.fixture(scope="module")
def decode_files(tmp_path_factory):
    """Provide a function from file contents to their pixels, or None where a file is rejected."""
    directory = tmp_path_factory.mktemp("truncated")

    def read_pixels(index, content):
        path = directory / str(index)
        path.write_bytes(content)
        try:
            return read_photo(path).pixels
        except DehazingError:
            return None

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        yield lambda contents: list(pool.map(read_pixels, range(len(contents)), contents))


@pytest.fixture(scope="module")
def complete_files(hazy, decode_files):
    """Return a CompleteFile for every name in ENCODERS."""
    contents = [bytes(encode(hazy)) for encode in ENCODERS.values()]
    return {
        name: CompleteFile(content, pixels)
        for name, content, pixels in zip(ENCODERS, contents, decode_files(contents), strict=True)
    }


def test_every_complete_file_decodes(complete_files, hazy):
    for name, (_, pixels) in complete_files.items():
        assert pixels is not None, name
        assert np.abs(pixels.astype(int) - hazy).mean() < 5, name


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_truncated_files_give_the_complete_pixels_or_an_error(complete_files, decode_files, seed):
    rng = np.random.default_rng(seed)
    cases = []
    for name, (content, _) in complete_files.items():
        lengths = [rng.integers(len(content)), len(content) - rng.integers(1, 40)]
        cases += [(name, length) for length in lengths]
    cases = [cases[index] for index in rng.permutation(len(cases))]
    results = decode_files([complete_files[name].content[:length] for name, length in cases])
    for (name, length), pixels in zip(cases, results, strict=True):
        if pixels is not None:
            assert np.array_equal(pixels, complete_files[name].pixels), (name, length)


@pytest.mark.parametrize("variant", JPEG_OPTIONS)
def test_jpeg_truncated_at_any_marker_is_rejected_even_if_zero_padded(hazy, decode_files, variant):
    content = encode_with_pillow(hazy[:40, :40], "jpeg", **JPEG_OPTIONS[variant])
    offsets = [marker.start() for marker in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", content)]
    offsets += [len(content) - 200, len(content) - 20]
    truncated_files = [content[:offset] for offset in offsets]
    truncated_files += [prefix.ljust(len(content), b"\0") for prefix in truncated_files]
    assert all(pixels is None for pixels in decode_files(truncated_files))


@pytest.mark.parametrize("variant", JPEG_OPTIONS)
def test_concurrent_reads_accept_quirky_jpegs_and_reject_truncated_ones(
    hazy, decode_files, variant
):
    content = encode_with_pillow(hazy, "jpeg", **JPEG_OPTIONS[variant])
    quirky_files = [add_jpeg_quirk(content), content[:-2] + b"\x11" * 40 + END_MARKER]
    truncated = content[:-100] + END_MARKER
    (expected,) = decode_files([content])
    results = decode_files(
        [quirky_files[0], truncated, quirky_files[1], add_jpeg_quirk(truncated)] * 20
    )
    assert all(np.array_equal(pixels, expected) for pixels in results[::2])
    assert all(pixels is None for pixels in results[1::2])


@pytest.mark.parametrize("error_text", ["", "VipsJpeg: premature end of JPEG image"])
def test_result_does_not_depend_on_libvips_error_text(hazy, decode_files, monkeypatch, error_text):
    def initialize_error(self, message, detail=None):
        self.message, self.detail = message, error_text

    monkeypatch.setattr(pyvips.Error, "__init__", initialize_error)
    content = encode_with_pillow(hazy, "jpeg")
    complete, quirky, truncated = decode_files(
        [content, add_jpeg_quirk(content), content[:1500] + END_MARKER]
    )
    np.testing.assert_array_equal(quirky, complete)
    assert truncated is None


def test_tiled_heic_that_ends_in_zeros_is_rejected(complete_files, decode_files):
    content = complete_files["heic tiled"].content
    assert decode_files([content[: len(content) // 2].ljust(len(content), b"\0")]) == [None]


@pytest.mark.parametrize(
    "damage", ["interval removed", "interval shortened", "last intervals removed"]
)
def test_jpeg_with_missing_restart_data_is_rejected(hazy, decode_files, damage):
    content = encode_with_pillow(hazy, "jpeg", restart_marker_rows=1)
    interval_start = content.index(b"\xff\xd1")
    interval_end = content.index(b"\xff\xd2")
    damaged = {
        "interval removed": content[:interval_start] + content[interval_end:],
        "interval shortened": content[: interval_start + 30] + content[interval_end:],
        "last intervals removed": content[:interval_start] + END_MARKER,
    }
    assert decode_files([damaged[damage]]) == [None]
