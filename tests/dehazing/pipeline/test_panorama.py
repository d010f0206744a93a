"""360° panoramas get no seam between their last and first columns."""

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.imaging import colour
from dehazing.imaging.field import Field
from dehazing.models.estimator import HazeEstimate
from dehazing.photos import Photo, dehaze_photo, read_rgb, write_photo
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.estimation import estimate_field
from dehazing.pipeline.panorama import is_periodic, make_grid_periodic
from dehazing.pipeline.preparation import prepare_image
from tests.dehazing.pipeline.helpers import ConstantEstimator, render_preview

MAX_SEAM_LEVELS = 1


def make_panorama(image, width):
    """Return a 2:1 image whose first and last columns are equal, but not their surroundings."""
    half = cv2.resize(image, (width // 2, width // 2), interpolation=cv2.INTER_AREA)
    panorama = np.roll(np.hstack([half, half[:, ::-1]]), width // 5, axis=1)
    panorama[:, -1] = panorama[:, 0]
    return panorama


def measure_seam(image):
    return np.abs(image[:, 0].astype(float) - image[:, -1]).mean()


@pytest.mark.parametrize("width", [256, 512])  # Below and above the image network's working size.
@pytest.mark.parametrize("controls", [{}, {"strength": 1.3, "distance": 1, "neutral": 1}])
def test_photo_has_no_seam(model, scene, width, controls):
    panorama = make_panorama(scene.hazy, width)
    assert measure_seam(model(panorama, **controls)) < MAX_SEAM_LEVELS
    np.testing.assert_array_equal(model(panorama, 0), panorama)


def test_video_preview_and_transmission_have_no_seam(model, scene):
    panorama = make_panorama(scene.hazy, 256)
    assert measure_seam(dehazing.Stream(model, distance=1)(panorama)) < MAX_SEAM_LEVELS
    result = render_preview(Photo(panorama), model, Controls())
    assert measure_seam(result) < MAX_SEAM_LEVELS
    assert cv2.absdiff(result, model(panorama)).mean() < 2
    assert 255 * measure_seam(model.transmission(panorama, full_size=True)) < MAX_SEAM_LEVELS


def test_display_p3_photo_has_no_seam(field_model, scene):
    photo = Photo(make_panorama(scene.hazy, 1024)).with_cicp(12, colour.SRGB_CURVE)
    assert measure_seam(dehaze_photo(field_model, photo).pixels) < MAX_SEAM_LEVELS


def test_field_is_changed_only_for_a_panorama(scene):
    gain = np.broadcast_to(np.linspace(0.6, 1, 32, dtype=np.float32)[:, None], (32, 32, 3)).copy()
    model = dehazing.Model(ConstantEstimator(HazeEstimate(Field(gain, np.zeros_like(gain)))))
    assert measure_seam(model(make_panorama(scene.hazy, 256))) < MAX_SEAM_LEVELS
    prepared = prepare_image(cv2.resize(scene.hazy, (256, 128)))
    np.testing.assert_array_equal(estimate_field(model.estimator, prepared).field.gain, gain)


def test_compressed_panorama_is_detected(scene, tmp_path):
    panorama = np.roll(make_panorama(scene.hazy, 1024), 100, axis=1)
    write_photo(Photo(panorama), tmp_path / "sphere.jpg", quality=50)
    assert is_periodic(read_rgb(tmp_path / "sphere.jpg"))
    assert not is_periodic(panorama[:256, :900])


def test_correction_is_smooth_and_stays_near_the_seam():
    grid = np.tile(np.linspace(0, 1, 80, dtype=np.float32), (16, 1))
    periodic_grid = make_grid_periodic(grid)
    np.testing.assert_allclose(periodic_grid[:, 0], periodic_grid[:, -1])
    np.testing.assert_array_equal(periodic_grid[:, 10:-10], grid[:, 10:-10])
    assert np.abs(np.diff(periodic_grid)).max() < 0.05
