"""PIL images, batches, file objects, providers, and the examples of docs/api.md."""

import io
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import dehazing
from dehazing.imaging.colour import DISPLAY_P3, SRGB_CURVE, ColourSpace
from dehazing.io.photos import icc
from dehazing.photos import Photo, dehaze_photo, read_photo, write_photo

API_DOCS = Path(__file__).parents[2] / "docs" / "api.md"


def read_example(heading):
    """Return the first Python block under a heading of the API's docs."""
    section = API_DOCS.read_text(encoding="utf-8").split(f"## {heading}\n")[1]
    return re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]


def encode_image(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "I;16", "I;16B", "F"])
def test_pil_image_keeps_its_mode_and_matches_its_array(field_model, hazy, mode):
    grey = hazy[..., 1]
    array = {
        "RGB": hazy,
        "RGBA": np.dstack([hazy, grey]),
        "L": grey,
        "I;16": grey.astype("<u2") * 250,
        "I;16B": (grey.astype("<u2") * 250).astype(">u2"),
        "F": grey / np.float32(255),
    }[mode]
    result = field_model(Image.fromarray(array))
    assert result.mode == mode
    expected = field_model(array.astype(array.dtype.newbyteorder("=")))
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("mode", "expected_mode"), [("LA", "LA"), ("P", "RGB"), ("CMYK", "RGB"), ("1", "L")]
)
def test_other_pil_modes_give_the_nearest_mode(field_model, hazy, mode, expected_mode):
    image = Image.fromarray(hazy).convert(mode)
    result = field_model(image)
    assert result.mode == expected_mode
    colour_mode = expected_mode.removesuffix("A")
    expected = field_model(np.asarray(image.convert(colour_mode)))
    np.testing.assert_array_equal(result.convert(colour_mode), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pil_image_is_dehazed_upright_in_its_profile(field_model, hazy, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    profile = icc.write_profile(ColourSpace.from_cicp(DISPLAY_P3, SRGB_CURVE), "P3", False)
    file = encode_image(Image.fromarray(hazy), "png", exif=exif, icc_profile=profile)
    mask = np.float32([[0, 1], [1, 1]])
    expected = dehaze_photo(field_model, read_photo(file), mask=mask, denoise=0)
    result = field_model(Image.open(file), mask=mask)
    assert result.size == (121, 83)
    assert result.info["icc_profile"] == profile
    np.testing.assert_array_equal(ImageOps.exif_transpose(result), expected.pixels)


def test_invalid_pil_arguments_raise_errors(field_model, hazy):
    image = Image.fromarray(hazy)
    truncated = Image.open(io.BytesIO(encode_image(image, "png").read()[:2000]))
    with pytest.raises(dehazing.DehazingError, match="cannot be decoded"):
        field_model(truncated)
    with pytest.raises(dehazing.DehazingError, match="mode I"):
        field_model(image.convert("I"))
    with pytest.raises(dehazing.DehazingError, match="in_place"):
        field_model(image, in_place=True)


def test_array_path_does_not_import_pillow():
    script = (
        "import sys, numpy, dehazing; image = numpy.full((9, 9, 3), 0.5);"
        "dehazing.load('dcp')(image, mask=image); sys.exit('PIL' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_batch_equals_its_images(field_model, hazy):
    batch = np.stack([hazy, hazy[::-1] // 2])
    masks = np.float32([0.5, 1]).reshape(2, 1, 1, 1)
    for method in (field_model, field_model.transmission, field_model.estimate_haze):
        expected = [method(image, bgr=True) for image in batch]
        np.testing.assert_array_equal(method(batch, bgr=True), expected)
    stream = dehazing.Stream(field_model)
    np.testing.assert_array_equal(dehazing.Stream(field_model)(batch), list(map(stream, batch)))
    assert field_model(batch[:0]).shape == (0, 83, 121, 3)
    with pytest.raises(dehazing.DehazingError, match="2 images, but mask has 1"):
        field_model(batch, mask=masks[:1])

    expected = [field_model(image, mask=mask) for image, mask in zip(batch, masks, strict=True)]
    assert field_model(batch, mask=masks, in_place=True) is batch
    np.testing.assert_array_equal(batch, expected)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_file_objects_equal_paths(hazy, tmp_path, suffix):
    source, target = (tmp_path / f"{name}{suffix}" for name in ("source", "target"))
    write_photo(Photo(hazy), source)
    photo = read_photo(io.BytesIO(source.read_bytes()))
    write_photo(read_photo(source), target)
    file = io.BytesIO()
    write_photo(photo, file)
    assert file.getvalue() == target.read_bytes()


def test_name_of_a_file_object_selects_the_format(hazy, tmp_path):
    with (tmp_path / "clear.png").open("wb") as file:
        write_photo(Photo(hazy, source_format="jpeg"), file)
    np.testing.assert_array_equal(Image.open(tmp_path / "clear.png"), hazy)
    with pytest.raises(dehazing.DehazingError, match="pass file_format"):
        write_photo(Photo(hazy), io.BytesIO())


@pytest.mark.parametrize("file_format", ["jpeg", "png", "tiff", "webp"])
def test_error_for_a_file_object_has_no_temporary_path(hazy, file_format):
    content = encode_image(Image.fromarray(hazy), file_format).read()
    with pytest.raises(dehazing.DehazingError, match=r"^the file object: [^/]*$"):
        read_photo(io.BytesIO(content[: len(content) // 2]))


@pytest.mark.parametrize("file", [io.StringIO(), b"\xff\xd8\xff"])
def test_text_file_or_bytes_raise_an_error(file):
    with pytest.raises(dehazing.DehazingError, match="a path or a binary file object"):
        read_photo(file)


def test_providers_reach_the_session_and_survive_pickling(field_model_path):
    providers = [("CPUExecutionProvider", {"use_arena": "0"})]
    model = pickle.loads(pickle.dumps(dehazing.load(field_model_path, providers=providers)))
    session = model.estimator._file._session
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert model.estimator._file._providers == providers


def test_unavailable_provider_raises_an_error(field_model_path):
    with pytest.raises(dehazing.DehazingError, match=r"Missing.*available are .*CPUExecution"):
        dehazing.load(field_model_path, providers=["Missing", "CPUExecutionProvider"])


def test_version_has_three_numbers():
    assert re.fullmatch(r"\d+\.\d+\.\d+", dehazing.__version__)


def test_web_service_example(hazy, default_model):
    source = read_example("A web service")
    assert len(source.splitlines()) < 30
    namespace = {"__name__": "service"}
    exec(source, namespace)
    client = namespace["app"].test_client()
    upload = encode_image(Image.fromarray(hazy), "png").read()
    response = client.post("/dehaze", data=upload)
    assert response.mimetype == "image/png"
    expected = default_model(hazy, denoise=1)
    np.testing.assert_array_equal(Image.open(io.BytesIO(response.data)), expected)
    response = client.post("/dehaze", data=b"text")
    assert response.status_code == 400
    assert "expected JPEG" in response.json["error"]


def test_cameras_example_equals_one_camera_at_a_time(hazy, default_model):
    cameras = {"north": [hazy, hazy // 2, hazy], "south": [hazy[::-1]] * 3, "gate": [hazy[:50]] * 2}
    results = {name: [] for name in cameras}
    namespace = {"cameras": cameras, "show": lambda name, frame: results[name].append(frame)}
    exec(read_example("Several cameras"), namespace)
    for name, frames in cameras.items():
        stream = dehazing.Stream(default_model, bgr=True)
        np.testing.assert_array_equal(results[name], list(map(stream, frames)))
