import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dehazing.training.data import transforms


@given(st.integers(0, 1000))
def test_transforms_keep_arrays_aligned(seed):
    image = np.random.default_rng(seed).integers(0, 255, (40, 50, 3), np.uint8)
    sample = {"clear": image, "depth": image[..., :1].copy()}
    rng = np.random.default_rng(seed)
    plain_transform = transforms.crops((50, 40), 16)
    resizing_transform = transforms.make_resized_crop_transform(16, 0.5)
    for transform in (plain_transform, resizing_transform):
        crop = transform.crop(sample, rng)
        crop = transforms.soften_sample(crop, rng)
        crop = transforms.rotate_sample(crop, rng)
        assert crop["clear"].shape == (16, 16, 3)
        np.testing.assert_allclose(crop["depth"], crop["clear"][..., :1].astype(int), atol=2)


def test_small_photo_is_cached_without_upscaling_and_limits_crop_scale():
    transform = transforms.make_resized_crop_transform(224, 0.5)
    assert transform.resize_for_cache(np.zeros((256, 900, 3), np.uint8)).shape == (256, 448, 3)
    ramp = {"x": transform.resize_for_cache(np.tile(np.arange(256, dtype=np.uint8), (256, 1)))}
    crops = [transform.crop(ramp, np.random.default_rng(seed))["x"] for seed in range(50)]
    spans = [np.ptp(crop) for crop in crops]
    assert 170 <= min(spans) < 255
    assert max(spans) == 255


def test_sharpening_overshoots_at_image_edge_and_keeps_depth():
    edge = np.tile(np.repeat(np.uint8([80, 160]), 10)[:, None], (8, 1, 3))
    sample = {"clear": edge, "depth": edge[..., :1]}
    sharpened = transforms.sharpen_sample(sample, np.random.default_rng(0))
    row = sharpened["clear"][4, :, 0]
    assert row[0] == 80
    assert row[9] < 80
    assert row[10] > 160
    assert row[-1] == 160
    np.testing.assert_array_equal(sharpened["depth"], edge[..., :1])
