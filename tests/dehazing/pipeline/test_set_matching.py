"""--together: the overlap graph, and the matching of estimates."""

import collections
import itertools

import cv2
import numpy as np
import pytest

from dehazing.imaging.field import Field, make_thumbnail
from dehazing.models.estimator import HazeEstimate
from dehazing.photos import Photo, read_rgb, write_photo
from dehazing.pipeline import overlap_graph
from dehazing.pipeline.overlap_graph import GRID_SIDE, OverlapGraph
from dehazing.pipeline.overlaps import find_keypoints
from dehazing.pipeline.set_matching import PhotoFeatures, match_estimates

CORNERS = list(itertools.product((0, 200), (0, 190, 380)))
CROP_HEIGHT = 300
CROP_WIDTH = 360


def write_crops(directory, image, exposures=(1,) * 6):
    for index, ((top, left), exposure) in enumerate(zip(CORNERS, exposures, strict=True)):
        crop = np.rint(image[top : top + CROP_HEIGHT, left : left + CROP_WIDTH] * exposure)
        write_photo(Photo(np.minimum(crop, 255).astype(np.uint8)), directory / f"{index}.png")


def measure_worst_overlap(directory):
    layers = np.full((len(CORNERS), 500, 740, 3), np.nan)
    for index, (top, left) in enumerate(CORNERS):
        layers[index, top : top + CROP_HEIGHT, left : left + CROP_WIDTH] = read_rgb(
            directory / f"{index}.png"
        )
    differences = (np.abs(first - second) for first, second in itertools.combinations(layers, 2))
    return max(np.nanmean(errors) for errors in differences if np.isfinite(errors).any())


@pytest.mark.parametrize(
    ("exposures", "max_difference"), [((1,) * 6, 2), ((1, 0.9, 1.05, 0.85, 1, 0.95), 3)]
)
def test_overlaps_agree_and_haze_is_removed(
    tmp_path, dehaze_synthetic, scene, exposures, max_difference
):
    write_crops(tmp_path / "in", scene.hazy, exposures)
    (tmp_path / "in/bad.jpg").write_text("not a photo")
    assert dehaze_synthetic(tmp_path / "in", "--together")[1].startswith(
        "6 dehazed, 0 up to date, 1 failed"
    )
    assert measure_worst_overlap(tmp_path / "in_dehazed") < max_difference
    result = read_rgb(tmp_path / "in_dehazed/0.png")
    hazy = scene.hazy[:CROP_HEIGHT, :CROP_WIDTH]
    ground_truth = scene.clear[:CROP_HEIGHT, :CROP_WIDTH]
    assert cv2.PSNR(result, ground_truth) > cv2.PSNR(hazy, ground_truth) + 5


def test_shards_agree_and_a_changed_set_is_out_of_date(tmp_path, dehaze_synthetic, scene):
    source = tmp_path / "in"
    write_crops(source, scene.hazy)
    for shard in ("1/2", "2/2"):
        dehaze_synthetic(source, "--together", f"--shard={shard}")
    assert measure_worst_overlap(tmp_path / "in_dehazed") < 3
    assert dehaze_synthetic(source, "--together")[1].startswith("0 dehazed, 6 up to date")
    (source / "5.png").unlink()
    assert "5 failed" in dehaze_synthetic(source, "--together")[1]


def test_blank_and_unrelated_photos_are_accepted_and_strength_0_changes_nothing(
    tmp_path, dehaze_synthetic, scene
):
    write_crops(tmp_path / "in", scene.hazy, (1, 0.9, 1, 1, 1, 1))
    write_photo(Photo(np.zeros((1, 1, 3), np.uint8)), tmp_path / "in/dot.png")
    write_photo(Photo(np.full((80, 90, 3), 200, np.uint8)), tmp_path / "in/blank.png")
    assert dehaze_synthetic(tmp_path / "in", "--together", "--strength=0")[0] == 0
    for path in (tmp_path / "in").iterdir():
        np.testing.assert_array_equal(read_rgb(tmp_path / "in_dehazed" / path.name), read_rgb(path))


def create_texture(width, seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (160, width, 3), np.uint8)
    return cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 2), None, 40, 220, cv2.NORM_MINMAX)


def create_graph(photos):
    cell_colours = [make_thumbnail(photo, GRID_SIDE) for photo in photos]
    return OverlapGraph([find_keypoints(photo) for photo in photos], cell_colours)


def create_features(photo, gain):
    gains = np.full((GRID_SIDE, GRID_SIDE, 3), gain, np.float32)
    estimate = HazeEstimate(Field(gains, (1 - gains) * 0.8))
    return PhotoFeatures(estimate, make_thumbnail(photo, GRID_SIDE), find_keypoints(photo))


def test_large_shuffled_set_finds_its_neighbours():
    texture = create_texture(3100)
    columns = np.random.default_rng(0).permutation(30)
    graph = create_graph([texture[:, 100 * column : 100 * column + 170] for column in columns])
    pairs = {tuple(sorted(columns[list(overlap[:2])])) for overlap in graph.overlaps}
    assert pairs == set(itertools.pairwise(range(30)))


@pytest.mark.parametrize("view_count", [1, 2])
def test_operation_count_is_linear_in_the_photos_of_a_view(monkeypatch, view_count):
    calls = collections.Counter()

    def count_calls(name, function):
        def call_and_count(*arguments, **options):
            calls[name] += 1
            return function(*arguments, **options)

        monkeypatch.setattr(overlap_graph, name, call_and_count)

    count_calls("find_homography", overlap_graph.find_homography)
    count_calls("_warp_grid", overlap_graph._warp_grid)
    textures = [create_texture(170, seed) for seed in range(view_count)]
    photos = [
        create_features(texture[shift : shift + 120, shift : shift + 120], 1.5)
        for shift in range(6)
        for texture in textures
    ]
    match_estimates(photos)
    small_set_calls = calls.copy()
    calls.clear()
    match_estimates(photos * 10)
    for name in ("find_homography", "_warp_grid"):
        assert 0 < calls[name] <= 12 * small_set_calls[name]


def test_photos_of_one_view_agree_with_each_other_and_with_an_overlapping_view():
    texture = create_texture(260)
    rng = np.random.default_rng(0)
    lefts = [*rng.integers(0, 6, 20), *rng.integers(80, 86, 3)]
    exposures_and_gains = rng.uniform((0.85, 1.2), (1, 1.8), (len(lefts), 2))
    photos = [
        create_features(np.uint8(texture[:, left : left + 160] * exposure), gain)
        for left, (exposure, gain) in zip(lefts, exposures_and_gains, strict=True)
    ]

    def measure_spread(estimates):
        """Return the range, in 8-bit levels, of the results' means in the common columns."""
        means = []
        for estimate, photo, left in zip(estimates, photos, lefts, strict=True):
            light = cv2.resize(estimate.field.compute_clear_light(photo.cell_colours), (160, 160))
            means.append(light[:, 90 - left : 155 - left].mean())
        return 255 * np.ptp(means)

    assert measure_spread([photo.estimate for photo in photos]) > 20
    assert measure_spread(match_estimates(photos)) < 1


def test_shuffled_photos_of_many_views_are_grouped_by_view():
    textures = [create_texture(130, seed)[:130] for seed in range(5)]
    view_indices = np.random.default_rng(0).permutation(20) % 5
    graph = create_graph([textures[index] for index in view_indices])
    assert len(graph.overlaps) == 15
    assert all(view_indices[first] == view_indices[second] for first, second, _ in graph.overlaps)


def test_slow_pan_blends_only_corresponding_cells():
    texture = create_texture(400)
    lefts = range(0, 150, 6)
    graph = create_graph([texture[:, left : left + 160] for left in lefts])
    columns = (np.arange(GRID_SIDE, dtype=np.float32) + 0.5) * 160 / GRID_SIDE
    grids = [np.tile((left + columns)[:, None], (GRID_SIDE, 1, 3)) for left in lefts]
    np.testing.assert_allclose(graph.blend_grids(grids), grids, atol=1.5)


def test_order_of_the_arguments_does_not_change_the_set(tmp_path, dehaze_synthetic, scene):
    write_crops(tmp_path / "in", scene.hazy)
    paths = sorted((tmp_path / "in").iterdir())[:3]
    assert dehaze_synthetic(*paths, "--together")[0] == 0
    assert dehaze_synthetic(*paths[::-1], "--together")[1].startswith("0 dehazed, 3 up to date")
    expected = (tmp_path / "in/1_dehazed.png").read_bytes()
    (tmp_path / "in/1_dehazed.png").unlink()
    assert dehaze_synthetic(*(tmp_path / "in").glob("[0-2]*"), "--together")[0] == 0
    assert (tmp_path / "in/1_dehazed.png").read_bytes() == expected
