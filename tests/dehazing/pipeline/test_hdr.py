"""HDR arrays and files, and gain maps. libultrahdr is the reference for gain maps."""

import cv2
import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile

import dehazing
from dehazing.imaging import colour
from dehazing.imaging.pixels import from_float, to_float, to_uint8
from dehazing.photos import read_rgb

GAIN_MAP_PARAMETERS = {
    "max-content-boost": 4,
    "min-content-boost": 1,
    "gamma": 1,
    "offset-sdr": 0,
    "offset-hdr": 0,
}


@pytest.fixture
def light(image):
    """The image as linear light, with a highlight at four times white."""
    values = colour.SRGB.transfer.decode(to_float(image))
    values[20:36, 20:36] = 4
    return values


def write_ultra_hdr(path, pixels, gain_map, orientation):
    image = pyvips.Image.new_from_array(pixels, interpretation="srgb").copy()
    _, gain_map_jpeg = cv2.imencode(".jpg", gain_map)
    image.set_type(pyvips.GValue.blob_type, "gainmap-data", gain_map_jpeg.tobytes())
    image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    for name, value in GAIN_MAP_PARAMETERS.items():
        image.set_type(pyvips.GValue.array_double_type, f"gainmap-{name}", [value] * 3)
    image.set_type(pyvips.GValue.gdouble_type, "gainmap-hdr-capacity-min", 1)
    image.set_type(pyvips.GValue.gdouble_type, "gainmap-hdr-capacity-max", 4)
    image.set_type(pyvips.GValue.gint_type, "gainmap-use-base-cg", 1)
    image.uhdrsave(path, Q=95)


@pytest.mark.parametrize(
    ("name", "value", "nits"),
    [("pq", 0.5081, 100), ("pq", 1, 10_000), ("hlg", 0.75, 203), ("hlg", 1, 1000)],
)
def test_hdr_curves_match_the_standards(name, value, nits):
    decode, encode = colour.NAMED_SPACES[name].transfer
    assert 203 * decode(np.array([value])) == pytest.approx(nits, rel=2e-3)
    values = np.linspace(0.01, 1, 50)
    np.testing.assert_allclose(encode(decode(values)), values, atol=1e-6)


@pytest.mark.parametrize("name", ["linear", "pq", "hlg"])
def test_hdr_floats_are_dehazed_as_displayed_and_keep_their_highlights(field_model, light, name):
    space = colour.NAMED_SPACES[name]
    srgb_image = colour.SRGB.transfer.encode(light)
    encoded = space.from_display(srgb_image).astype(np.float32)
    result = space.to_display(field_model(encoded, transfer=name))
    expected = field_model(np.minimum(srgb_image, 1))
    assert np.abs(np.minimum(result, 1) - expected).mean() < 1 / 255
    assert colour.SRGB.transfer.decode(result[22:34, 22:34]).min() > 3.5
    with pytest.raises(dehazing.DehazingError, match="transfer"):
        field_model(light)


@pytest.mark.parametrize("transfer", [colour.PQ, colour.HLG])
@pytest.mark.parametrize("suffix", ["heic", "avif", "png", "tif", "jpg"])
def test_hdr_file_stays_hdr_or_gets_a_note(
    tmp_path, image, light, dehaze_synthetic, field_model, transfer, suffix
):
    source = tmp_path / "in.heic"
    target = tmp_path / f"out.{suffix}"
    space = colour.ColourSpace.from_cicp(colour.BT2020, transfer)
    pixels = from_float(space.from_display(colour.SRGB.transfer.encode(light)), np.uint16)
    tags = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    pillow_heif.from_bytes("RGB;16", (370, 250), pixels.tobytes()).save(source, quality=95, **tags)
    status, _, notes = dehaze_synthetic(source, "-o", target)
    assert status == 0
    assert ["HDR" in note for note in notes] == ([True] if suffix == "jpg" else [])
    expected = to_float(field_model(read_rgb(source)))
    assert np.abs(to_float(read_rgb(target)) - expected).mean() < 4 / 255
    assert np.abs(expected - to_float(image)).mean() > 30 / 255
    if suffix in ("heic", "avif"):
        info = pillow_heif.open_heif(target).info
        assert info["bit_depth"] == 10
        assert info["nclx_profile"]["transfer_characteristics"] == transfer
    elif suffix == "png":
        assert b"cICP" + bytes([9, transfer, 0, 1]) in target.read_bytes()
    elif suffix == "tif":
        assert tifffile.imread(target)[24:32, 24:32].min() > 3


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_float_tiff_stays_float(tmp_path, light, dehaze_synthetic, field_model, dtype):
    pixels = light.astype(dtype)
    tifffile.imwrite(tmp_path / "in.tif", pixels, photometric="rgb")
    assert dehaze_synthetic(tmp_path / "in.tif")[0] == 0
    expected = field_model(pixels.astype(np.float32), transfer="linear")
    np.testing.assert_allclose(tifffile.imread(tmp_path / "in_dehazed.tif"), expected, atol=1e-5)


@pytest.mark.parametrize("orientation", [1, 6])
def test_ultra_hdr_stays_hdr_and_its_gain_map_follows_the_new_tones(
    tmp_path, image, dehaze_synthetic, orientation
):
    source = tmp_path / "in.jpg"
    target = tmp_path / "in_dehazed.jpg"
    hazy_tones = to_uint8(image.mean(axis=2) / 255)
    old_map = hazy_tones[::2, ::2]
    write_ultra_hdr(source, image, old_map, orientation)
    assert dehaze_synthetic(source, "--strip_metadata") == (0, f"{target}\n", [])

    result = pyvips.Image.uhdrload(str(target))
    assert result.uhdr2scRGB().max() > 2 * colour.SRGB.transfer.decode(to_float(image)).max()
    encoded_map = np.frombuffer(result.get("gainmap-data"), np.uint8)
    new_map = cv2.imdecode(encoded_map, cv2.IMREAD_GRAYSCALE)
    clear_tones = result.numpy().mean(axis=2)
    clear_tones = cv2.resize(clear_tones, new_map.shape[::-1], interpolation=cv2.INTER_AREA)
    is_in_range = clear_tones > np.percentile(hazy_tones, 2)  # The source has no darker samples.
    upright_old_map = np.rot90(old_map, -1) if orientation == 6 else old_map
    old_error = np.abs(upright_old_map - clear_tones)[is_in_range].mean()
    assert np.abs(new_map - clear_tones)[is_in_range].mean() < 0.5 * old_error
    _, _, notes = dehaze_synthetic(source, "--format=png")
    assert "gain map" in notes[0]
