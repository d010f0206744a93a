"""Which outputs count as up to date, and which errors are attributed to the input."""

import contextlib
import io
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from dehazing.errors import DehazingError
from dehazing.io.video import demuxing, fingerprints, transcoding
from dehazing.io.video.options import VideoOptions

FINGERPRINT = b"dehazing:" + b"0123456789abcdef0123456789abcde"
FRAME_COUNT = 30


def write_video(path, codec="ffv1", pixel_format="yuv420p", rate=25, **properties):
    generator = np.random.default_rng(0)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, width=64, height=48)
        stream.codec_context.pix_fmt = pixel_format
        for name, value in properties.items():
            setattr(stream.codec_context, name, value)
        for _ in range(FRAME_COUNT):
            pixels = generator.integers(0, 256, (48, 64, 3), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 55 // 100])
    return path


def transcode(source, target, fingerprint=FINGERPRINT, transform=np.copy):
    options = VideoOptions(preset="ultrafast")
    return transcoding.transform_video(source, target, lambda _: transform, options, fingerprint)


def contains_fingerprint(fingerprint, path):
    """Return True if `fingerprint` is in the parts of the file that `dehaze` searches."""
    content = path.read_bytes()
    return fingerprint in content[: 1 << 17] or fingerprint in content[-256:]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts", "y4m"])
def test_fingerprint_is_written_only_for_an_intact_source(tmp_path, suffix):
    source = write_video(tmp_path / "in.mkv")
    target = tmp_path / f"out.{suffix}"
    damage_marker = fingerprints.compute_damage_marker(FINGERPRINT)
    assert not transcode(source, target).is_damaged
    assert contains_fingerprint(FINGERPRINT, target)
    assert not contains_fingerprint(damage_marker, target)
    assert transcode(truncate_file(source), target).is_damaged
    assert FINGERPRINT not in target.read_bytes()
    assert contains_fingerprint(damage_marker, target)


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "ffv1"), ("y4m", "rawvideo")])
def test_damaged_video_fails_on_the_second_run_too(tmp_path, dehaze, suffix, codec):
    truncate_file(write_video(tmp_path / f"in.{suffix}", codec))
    for _ in range(2):
        status, summary, _ = dehaze(tmp_path, "-o", tmp_path / "out")
        assert status == 1
        assert "1 failed" in summary


def test_y4m_is_up_to_date_on_the_second_run(tmp_path, dehaze):
    write_video(tmp_path / "in.y4m", "rawvideo")
    _, summary, _ = dehaze(tmp_path, "-o", tmp_path / "out")
    assert summary.startswith("1 dehazed")
    status, summary, errors = dehaze(tmp_path, "-o", tmp_path / "out")
    assert status == 0
    assert errors == []
    assert summary.startswith("0 dehazed")


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize(
    ("properties", "fits_header"),
    [
        ({}, True),
        ({"pixel_format": "yuv420p10le", "rate": Fraction(30000, 1001), "color_range": 1}, True),
        ({"rate": Fraction(30000, 1001), "color_range": 2}, False),
    ],
)
def test_fingerprint_changes_nothing_for_y4m_readers(
    tmp_path, monkeypatch, properties, fits_header
):
    monkeypatch.setattr(fingerprints, "COPY_BLOCK_BYTES", 1000)
    source = write_video(tmp_path / "in.mkv", **properties)
    plain_path = tmp_path / "plain.y4m"
    marked_path = tmp_path / "marked.y4m"
    transcode(source, plain_path, fingerprint=b"")
    transcode(source, marked_path)
    assert contains_fingerprint(FINGERPRINT, marked_path)
    header, _, _ = marked_path.read_bytes().partition(b"\n")
    assert (FINGERPRINT in header) == fits_header

    def hash_frames(path, start_seconds):
        command = ["ffmpeg", "-v", "warning", "-ss", start_seconds, "-i", path, "-f", "framemd5"]
        return subprocess.check_output([*command, "-"], stderr=subprocess.STDOUT)

    for start_seconds in ("0", "0.5"):
        assert hash_frames(marked_path, start_seconds) == hash_frames(plain_path, start_seconds)
    report = transcode(marked_path, tmp_path / "again.mp4")
    assert report.written_frame_count == FRAME_COUNT
    assert not report.is_damaged


@pytest.mark.parametrize("error_type", [ValueError, IndexError])
def test_programming_error_is_not_reported_as_a_bad_file(tmp_path, monkeypatch, error_type):
    def raise_error(*_):
        raise error_type("a bug")

    source = write_video(tmp_path / "in.mkv")
    target = tmp_path / "out.mp4"
    with pytest.raises(error_type) as transform_error:
        transcode(source, target, transform=raise_error)
    monkeypatch.setattr(demuxing.Demuxer, "_remove_discontinuity", raise_error)
    with pytest.raises(error_type) as demuxer_error:
        transcode(source, target)
    # DehazingError is a ValueError, so `pytest.raises` alone would accept it.
    assert transform_error.type is error_type
    assert demuxer_error.type is error_type
    assert not target.exists()


def encode_clip_with_audio(container_format, layout="stereo", sample_rate=48_000):
    """Return the bytes of 0.2 s of grey video and silent audio."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container_format) as container:
        video = container.add_stream("libx264", 25, width=64, height=48)
        audio = container.add_stream("mp2", sample_rate, layout=layout)
        silence = av.AudioFrame("s16", layout, sample_rate // 5)
        silence.sample_rate = sample_rate
        silence.pts = 0
        silence.planes[0].update(bytes(silence.planes[0].buffer_size))
        frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 128, np.uint8), "rgb24")
        for index in range(5):
            frame.pts = index
            container.mux(video.encode(frame))
        container.mux([*video.encode(), *audio.encode(silence), *audio.encode()])
    return buffer.getvalue()


def test_audio_format_may_change_within_a_track(tmp_path):
    source = tmp_path / "in.ts"
    target = tmp_path / "out.webm"
    stereo_clip = encode_clip_with_audio("mpegts")
    mono_clip = encode_clip_with_audio("mpegts", "mono", 32_000)
    source.write_bytes(stereo_clip + mono_clip)
    transcode(source, target)
    with av.open(target) as container:
        seconds = sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0))
    assert seconds == pytest.approx(0.4, abs=0.08)


@pytest.mark.parametrize("container_format", ["mov", "matroska", "mpegts", "avi"])
def test_corrupt_bytes_give_a_result_or_a_dehazing_error(tmp_path, container_format):
    intact = np.frombuffer(encode_clip_with_audio(container_format), np.uint8)
    generator = np.random.default_rng(0)
    source = tmp_path / "in.mov"
    written_count = 0
    for _ in range(25):
        corrupt = intact.copy()
        corrupt[generator.integers(0, len(intact), 12)] = generator.integers(0, 256, 12)
        source.write_bytes(corrupt.tobytes())
        with contextlib.suppress(DehazingError):
            written_count += transcode(source, tmp_path / "out.mov").written_frame_count
    assert written_count > 0
