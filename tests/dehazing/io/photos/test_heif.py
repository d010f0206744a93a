"""HEIC and AVIF: bit depth, tiles, premultiplied alpha, limits and attachments."""

import numpy as np
import pillow_heif
import pytest

from dehazing import DehazingError
from dehazing.evaluation import metrics
from dehazing.imaging import colour
from dehazing.io.photos.boxes import make_box
from dehazing.io.photos.xmp import make_packet
from dehazing.photos import Photo, read_photo, read_rgb, write_photo

ILOC_ITEM_COUNT_OFFSET = 10  # Bytes from the box's type.


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.heic"


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
@pytest.mark.parametrize("bits", [10, 12])
def test_high_bit_depth_round_trips(path, hazy, suffix, bits):
    write_photo(Photo(hazy.astype(np.uint16) * 257, bits=bits), path.with_suffix(suffix))
    photo = read_photo(path.with_suffix(suffix))
    assert photo.bits == bits
    assert photo.pixels.dtype == np.uint16
    assert metrics.compute_scores(photo.pixels, hazy).psnr > 36


@pytest.mark.parametrize("suffix", [".avif", ".heic"])
def test_grey_hdr_keeps_its_transfer_function(path, suffix):
    pixels = np.full((16, 16), 30_000, np.uint16)
    write_photo(Photo(pixels).with_cicp(colour.BT2020, colour.PQ), path.with_suffix(suffix))
    photo = read_photo(path.with_suffix(suffix))
    assert photo.metadata.hdr_cicp == (colour.BT2020, colour.PQ)
    assert np.abs(photo.pixels - 30_000.0).max() < 257


def test_grid_of_many_tiles_is_decoded(path):
    pixels = np.full((768, 768, 3), 90, np.uint8)
    heif = pillow_heif.from_bytes("RGB", (768, 768), pixels.tobytes())
    heif.save(path, tile_size=32, enc_params={"preset": "ultrafast"})
    assert np.abs(read_rgb(path) - 90.0).max() <= 2


def test_premultiplied_alpha_becomes_straight(path, hazy):
    height, width = hazy.shape[:2]
    rgba = np.dstack([hazy // 2, np.full((height, width), 128, np.uint8)])
    pillow_heif.from_bytes("RGBa", (width, height), rgba.tobytes()).save(path, quality=95)
    assert metrics.compute_scores(read_rgb(path), hazy).psnr > 32


def test_libheif_security_limits_stay_enabled(path, hazy):
    write_photo(Photo(hazy), path)
    content = bytearray(path.read_bytes())
    count_offset = content.index(b"iloc") + ILOC_ITEM_COUNT_OFFSET
    content[count_offset : count_offset + 2] = (5000).to_bytes(2)
    path.write_bytes(content)
    with pytest.raises(DehazingError, match="Security limit"):
        read_photo(path)
    assert not pillow_heif.options.DISABLE_SECURITY_LIMITS


@pytest.mark.parametrize("primary_index", [0, 1])
def test_stereo_pair_gives_its_primary_image_and_a_note(path, hazy, dehaze, primary_index):
    height, width = hazy.shape[:2]
    images = [hazy, hazy[::-1]]
    heif = pillow_heif.HeifFile()
    for image in images:
        heif.add_frombytes("RGB", (width, height), image.tobytes())
    heif.save(path, primary_index=primary_index, quality=90)
    assert np.abs(read_photo(path).pixels.astype(int) - images[primary_index]).mean() < 3
    status, _, (note,) = dehaze(path, "--model=dcp")
    assert status == 0
    assert "additional images" in note


@pytest.mark.parametrize(
    ("xmp", "trailer"),
    [
        pytest.param(
            make_packet(
                '<rdf:Description xmlns:g="http://ns.google.com/photos/1.0/camera/" '
                'g:MotionPhoto="1"/>'
            ),
            b"",
            id="xmp",
        ),
        pytest.param(b"", make_box(b"mpvd", bytes(99)), id="box"),
        pytest.param(b"", make_box(b"sefd", b"MotionPhoto_Data SEFT"), id="samsung"),
    ],
)
def test_motion_clip_is_reported_as_dropped(path, hazy, xmp, trailer):
    write_photo(Photo(hazy).with_metadata(xmp=xmp), path)
    path.write_bytes(path.read_bytes() + trailer)
    photo = read_photo(path)
    assert photo.dropped == ("motion clips",)
    assert b"MotionPhoto" not in photo.metadata.xmp
