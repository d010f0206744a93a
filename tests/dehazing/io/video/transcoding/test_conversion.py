"""Colour, bit depth, alpha and orientation."""

import av
import cv2
import numpy as np
import pytest

from dehazing.evaluation import metrics
from dehazing.imaging import colour
from tests.dehazing.io.video.transcoding.helpers import (
    read_frames,
    to_rgb,
    transcode_unchanged,
    write_clip,
)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"colorspace": 1, "color_primaries": 1, "color_trc": 1, "color_range": 1},
        {"colorspace": 5, "color_primaries": 5, "color_trc": 6, "color_range": 2},
        {"pixel_format": "yuv420p10le", "colorspace": 9, "color_primaries": 9, "color_trc": 14},
        {"codec": "mjpeg", "pixel_format": "yuvj422p", "color_range": 2},
        {"codec": "png", "pixel_format": "rgb24"},
    ],
)
def test_colours_tags_and_bit_depth_are_preserved(tmp_path, image, options):
    saturated = np.clip(image * np.float32([1.1, 0.8, 0.4]), 0, 255).astype(np.uint8)
    source = write_clip(tmp_path / "in.mov", saturated, **options)
    transcode_unchanged(source, tmp_path / "out.mov")
    original = read_frames(source)[0]
    result = read_frames(tmp_path / "out.mov")[0]
    channel_shifts = (to_rgb(result).astype(float) - to_rgb(original)).mean(axis=(0, 1))
    assert np.abs(channel_shifts).max() < 1.6
    assert metrics.compute_scores(to_rgb(result), to_rgb(original)).psnr > 33
    assert result.format.components[0].bits == original.format.components[0].bits
    for tag in options.keys() - {"codec", "pixel_format"}:
        assert getattr(result, tag) == getattr(original, tag)


@pytest.mark.parametrize(("size", "matrix"), [((1280, 720), "bt709"), ((640, 480), "bt601")])
def test_untagged_video_uses_the_matrix_that_players_assume(tmp_path, run_ffmpeg, size, matrix):
    cv2.imwrite(str(tmp_path / "image.png"), np.full((8, 8, 3), (40, 40, 200), np.uint8))
    video_filter = f"scale={size[0]}:{size[1]}:out_color_matrix={matrix}"
    source = run_ffmpeg("in.mp4", f"-t 0.04 -vf {video_filter} -colorspace unknown")
    inputs = transcode_unchanged(source, tmp_path / "out.mp4")
    np.testing.assert_allclose(inputs[0][0, 0], (200, 40, 40), atol=3)
    original = read_frames(source)[0].to_ndarray()
    result = read_frames(tmp_path / "out.mp4")[0].to_ndarray()
    assert np.abs(result.astype(int) - original).max() <= 1


@pytest.mark.parametrize("transfer", [colour.PQ, colour.HLG])
def test_hdr_stays_hdr_and_is_dehazed_as_displayed(
    tmp_path, image, dehaze_synthetic, field_model, transfer
):
    space = colour.ColourSpace.from_cicp(colour.BT2020, transfer)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer, "color_range": 1}
    encoded = np.uint8(np.rint(255 * space.from_display(image / 255)))
    source = write_clip(tmp_path / "in.mov", encoded, pixel_format="yuv420p10le", **tags)
    assert dehaze_synthetic(source)[0] == 0
    result = read_frames(tmp_path / "in_dehazed.mov")[0]
    assert {name: getattr(result, name) for name in tags} == tags
    assert result.format.name == "yuv420p10le"
    hazy, clear = (
        np.clip(space.to_display(frame.to_ndarray(format="rgb48le") / 65535), 0, 1)
        for frame in (read_frames(source)[0], result)
    )
    assert np.abs(clear - field_model(hazy)).mean() < 6 / 255


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("mov", "-c:v png -pix_fmt rgba"), ("mkv", "-c:v ffv1 -pix_fmt yuva420p")],
)
def test_alpha_is_preserved_or_gets_a_note(tmp_path, run_ffmpeg, dehaze_synthetic, suffix, options):
    video_filter = "format=rgba,colorchannelmixer=aa=0.5"
    source = run_ffmpeg(f"in.{suffix}", f"-vf {video_filter} -t 0.2 {options}")
    status, _, notes = dehaze_synthetic(source)
    assert (status, notes) == (0, [])
    original_alpha, result_alpha = (
        read_frames(path)[0].to_ndarray(format="rgba")[..., 3]
        for path in (source, tmp_path / f"in_dehazed.{suffix}")
    )
    assert np.abs(result_alpha - original_alpha.mean()).max() <= 1
    _, _, notes = dehaze_synthetic(source, "-o", tmp_path / "out.mp4")
    assert "alpha" in notes[0]


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_transform_gets_upright_frames_and_the_rotation_is_preserved(tmp_path, image, rotation):
    stored = np.ascontiguousarray(np.rot90(image, -rotation // 90))
    source = write_clip(tmp_path / "in.mp4", stored, rotation=rotation)
    inputs = transcode_unchanged(source, tmp_path / "out.mp4")
    assert metrics.compute_scores(inputs[0], image).psnr > 33
    result = read_frames(tmp_path / "out.mp4")[0]
    assert result.rotation != 0
    assert result.rotation == read_frames(source)[0].rotation
    assert metrics.compute_scores(to_rgb(result), stored).psnr > 33


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_transform_gets_mirrored_frames_as_they_are_displayed(tmp_path, image, degrees):
    with av.open(tmp_path / "in.mp4", "w") as writer:
        stream = writer.add_stream("libx264", 25, {"crf": "8"}, width=120, height=82)
        stream.set_display_rotation(degrees, hflip=True)
        writer.mux([*stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")), *stream.encode()])
    inputs = transcode_unchanged(tmp_path / "in.mp4", tmp_path / "out.mp4")
    assert metrics.compute_scores(inputs[0], np.rot90(image, degrees // 90)[:, ::-1]).psnr > 33
    assert metrics.compute_scores(to_rgb(read_frames(tmp_path / "out.mp4")[0]), image).psnr > 33
