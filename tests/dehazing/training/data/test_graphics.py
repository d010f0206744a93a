import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dehazing.training.data.graphics import Graphics, inset_photo


def test_graphics_differ_and_depend_only_on_index():
    graphics = Graphics((48, 32))
    images = [graphics[index]["clear"] for index in range(20)]
    assert images[0].shape == (32, 48, 3)
    assert len({image.tobytes() for image in images}) == 20
    assert any(len(np.unique(image)) > 50 for image in images)
    np.testing.assert_array_equal(graphics[0]["clear"], images[0])


@given(st.integers(0, 1000))
def test_inset_photo_covers_minority_of_document_copy(seed):
    document = np.zeros((40, 60, 3), np.uint8)
    photo = np.full((25, 25, 3), 255, np.uint8)
    result = inset_photo(document, photo, np.random.default_rng(seed))
    assert 0.01 < np.mean(result > 0) <= 0.36
    assert not document.any()
