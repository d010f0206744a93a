"""The shipped hazefield's glow beside skylines."""

import pytest

from dehazing.datasets.skylines import draw_skyline, measure_glow


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_sky_within_50_pixels_of_the_ground_changes_by_at_most_4_levels(default_model, seed):
    hazy, _, transmission = draw_skyline(1732, 1155, seed)
    result = default_model(hazy)
    assert measure_glow(result, hazy, transmission > 0, distance=50) <= 4
    assert hazy[transmission > 0].mean() - result[transmission > 0].mean() > 20
