"""Masks agree with their geometric definitions, whatever is cached."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dehazing.imaging.geometry import Size
from dehazing.web.mask_operations import BrushStroke, DepthRange, Gradient, Inversion
from dehazing.web.mask_rasterizer import MaskRasterizer

SIZE = Size(120, 80)
TRANSMISSION = np.tile(np.linspace(0.9, 0.2, SIZE.width, dtype=np.float32), (SIZE.height, 1))
RASTER_TOLERANCE_PIXELS = 1.5

fractions = st.floats(0, 1)
points = st.tuples(st.floats(-1, 2), st.floats(-1, 2))
point_lists = st.lists(points, min_size=1, max_size=4).map(tuple)
operations = st.one_of(
    st.builds(BrushStroke, st.booleans(), point_lists, st.floats(0, 0.2), fractions),
    st.builds(Gradient, st.booleans(), points, points),
    st.builds(DepthRange, st.booleans(), fractions, fractions),
    st.just(Inversion()),
)


def create_rasterizer():
    return MaskRasterizer(SIZE, lambda: TRANSMISSION)


def rasterize(*steps):
    return create_rasterizer().rasterize(steps)


def compute_segment_distance(start, end):
    """Return each pixel centre's distance from a line segment, in pixels."""
    start, end = np.multiply([start, end], SIZE)
    offsets = np.dstack(np.meshgrid(np.arange(SIZE.width), np.arange(SIZE.height))) + 0.5 - start
    direction = end - start
    fraction = np.clip(offsets @ direction / max(direction @ direction, 1e-9), 0, 1)
    return np.linalg.norm(offsets - fraction[..., None] * direction, axis=2)


@pytest.mark.parametrize(
    ("start", "end"),
    [((0.2, 0.3), (0.8, 0.6)), ((0.5, 0.5), (0.5, 0.5)), ((-0.5, -0.05), (1.5, -0.05))],
)
@pytest.mark.parametrize("softness", [0, 0.5])
def test_stroke_covers_the_pixels_within_its_radius(start, end, softness):
    radius = 0.15 * SIZE.width
    mask = rasterize(BrushStroke(False, (start, end), 0.15, softness))
    distance = compute_segment_distance(start, end)
    assert (mask[distance < (1 - softness) * radius - 1 - RASTER_TOLERANCE_PIXELS] == 255).all()
    assert (mask[distance < radius - 2 * RASTER_TOLERANCE_PIXELS] > 0).all()
    assert (mask[distance > radius + RASTER_TOLERANCE_PIXELS] == 0).all()


def test_gradient_is_a_smoothstep_from_its_start_to_its_end():
    mask = rasterize(Gradient(False, (0.25, 0.5), (0.75, 0.5)))
    weight = np.clip((90 - (np.arange(SIZE.width) + 0.5)) / 60, 0, 1)
    assert np.abs(mask - 255 * weight**2 * (3 - 2 * weight)).max() <= 1.5


def test_depth_range_selects_low_transmission_as_far():
    mask = rasterize(DepthRange(False, near=0.6, far=1))
    assert (mask[:, 72:] == 255).all()
    assert (mask[:, :56] == 0).all()


def test_erasing_first_starts_from_the_full_effect():
    start, end = (0.1, 0.2), (0.7, 0.9)
    inverted = rasterize(Gradient(False, start, end), Inversion())
    assert np.array_equal(rasterize(Gradient(True, start, end)), inverted)


@given(st.lists(operations, min_size=1, max_size=12).map(tuple))
def test_cached_masks_equal_new_ones(steps):
    rasterizer = create_rasterizer()
    counts = range(1, len(steps) + 1)
    for count in [*counts, *reversed(counts)]:  # Painting, and then undoing.
        assert np.array_equal(rasterizer.rasterize(steps[:count]), rasterize(*steps[:count]))
