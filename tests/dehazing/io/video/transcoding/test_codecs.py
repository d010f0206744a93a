"""Input formats, output codecs and unsupported files."""

import av
import pytest

from dehazing.evaluation import metrics
from tests.dehazing.io.video.transcoding.helpers import probe_file, read_frames, to_rgb, write_clip


@pytest.mark.parametrize(
    ("source_name", "options", "target_name", "expected_codecs"),
    [
        ("a.MTS", "-f mpegts -c:v libx264 -c:a ac3", "a.MTS", "h264 ac3"),
        ("a.mpg", "", "a.mp4", "h264 mp3|mp2"),
        ("misnamed.mp4", "-f vob", "misnamed.mp4", "h264 mp3|mp2"),
        ("a.h264", "", "a.mp4", "h264"),
        ("a.webm", "", "a.webm", "vp9 opus"),
        ("a.mkv", "-c:a pcm_alaw", "a.mkv", "h264 aac|pcm_alaw"),
        ("a.wmv", "", "a.mp4", "h264 aac"),
        ("a.mov", "-c:a adpcm_ima_qt", "a.mov", "h264 adpcm_ima_qt|aac"),
        ("a.mp4", "-map 0 -map 0 -map 1", "a.mp4", "h264 h264 aac"),
    ],
)
def test_camera_formats_are_dehazed_with_their_audio(
    tmp_path,
    run_ffmpeg,
    dehaze_synthetic,
    image,
    source_name,
    options,
    target_name,
    expected_codecs,
):
    status, _, notes = dehaze_synthetic(run_ffmpeg(source_name, options), "-o", tmp_path / "out")
    assert (status, notes) == (0, [])
    target = tmp_path / "out" / target_name
    description = probe_file(target)
    for stream, codecs in zip(description["streams"], expected_codecs.split(), strict=True):
        assert stream["codec_name"] in codecs.split("|")
        if stream["codec_type"] != "audio":
            assert stream["nb_read_frames"] == "50"
    assert float(description["format"]["duration"]) == pytest.approx(2, abs=0.15)
    assert to_rgb(read_frames(target)[-1]).std() > 1.3 * image.std()


@pytest.mark.parametrize("codec", ["h264", "hevc", "prores", "ffv1", "vp9"])
def test_every_codec_gets_a_compatible_container(tmp_path, image, dehaze_synthetic, codec):
    source = write_clip(tmp_path / "in.mp4", image)
    _, stdout, _ = dehaze_synthetic(source, f"--codec={codec}", "--strength=0")
    with av.open(stdout.strip()) as reader:
        assert reader.streams.video[0].codec_context.codec.canonical_name == codec
        assert metrics.compute_scores(to_rgb(next(reader.decode(video=0))), image).psnr > 33


def test_higher_quality_gives_a_higher_psnr(tmp_path, image, dehaze_synthetic, field_model):
    source = write_clip(tmp_path / "in.mkv", image)
    psnrs = {}
    for quality in (40, 100):
        target = tmp_path / f"{quality}.mkv"
        assert dehaze_synthetic(source, f"--quality={quality}", "-o", target)[0] == 0
        result = to_rgb(read_frames(target)[0])
        psnrs[quality] = metrics.compute_scores(result, field_model(image)).psnr
    assert psnrs[100] > psnrs[40] + 2


def test_odd_frame_size_is_preserved(tmp_path, hazy, dehaze_synthetic):
    source = write_clip(tmp_path / "odd.mkv", hazy, pixel_format="yuv444p")
    assert dehaze_synthetic(source, "--strip_metadata")[0] == 0
    assert to_rgb(read_frames(tmp_path / "odd_dehazed.mkv")[0]).shape == hazy.shape
    assert b"Ridge" not in (tmp_path / "odd_dehazed.mkv").read_bytes()


def test_unsupported_files_are_reported_and_the_others_are_dehazed(
    tmp_path, image, dehaze_synthetic
):
    write_clip(tmp_path / "valid.mp4", image)
    (tmp_path / "invalid.mp4").write_text("not a video")
    (tmp_path / "code.ts").write_text("export {};")
    (tmp_path / "huge.y4m").write_text("YUV4MPEG2 W12000 H12000 F25:1 C420\nFRAME\n")
    with av.open(tmp_path / "ycgco.mkv", "w") as writer:
        stream = writer.add_stream("libx264", 25, width=16, height=16, colorspace=8)
        writer.mux([*stream.encode(av.VideoFrame(16, 16)), *stream.encode()])
    status, summary, errors = dehaze_synthetic(tmp_path, "-o", tmp_path / "out")
    assert status == 1
    assert summary.startswith("1 dehazed, 0 up to date, 3 failed, 1 skipped,")
    for error, cause in zip(errors, ["40 megapixels", "Invalid data", "YCgCo"], strict=True):
        assert cause in error
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["valid.mp4"]
