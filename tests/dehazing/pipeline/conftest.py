"""The pipeline's tests use only estimators without trained weights."""

import cv2
import pytest

import dehazing


@pytest.fixture(scope="session", params=["field", "image", "dcp"])
def model_source(request, field_model_path, image_model_path):
    """The argument of `load` for each type of estimator."""
    return {"field": field_model_path, "image": image_model_path, "dcp": "dcp"}[request.param]


@pytest.fixture(scope="session")
def model(model_source):
    """A model with each type of estimator."""
    return dehazing.load(model_source)


@pytest.fixture(scope="session")
def image(scene):
    """The demo's hazy image as read-only 250×370×3 uint8."""
    pixels = cv2.resize(scene.hazy, (370, 250), interpolation=cv2.INTER_AREA)
    pixels.flags.writeable = False
    return pixels
