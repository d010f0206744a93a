"""Clean apertures, timecodes, chroma sampling and frame rates survive transcoding."""

import shutil
import struct
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest

from dehazing.io.video import boxes, transcoding
from dehazing.io.video.options import VideoOptions


@pytest.fixture
def create_video(tmp_path):
    """Return a function that writes five frames of a test pattern with the ffmpeg program."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")

    def create(name, options, rate="25"):
        command = f"ffmpeg -v error -f lavfi -i testsrc2=s=320x180:r={rate} -frames:v 5 {options}"
        subprocess.run([*command.split(), tmp_path / name], check=True)
        return tmp_path / name

    return create


def transcode(source, suffix, **options):
    target = source.with_name(f"out.{suffix}")
    report = transcoding.transform_video(source, target, lambda _: np.copy, VideoOptions(**options))
    return target, report.notes


def probe_entry(path, entry):
    command = ["ffprobe", "-v", "error", "-select_streams", "v:0", "-show_entries", entry]
    return subprocess.check_output([*command, "-of", "csv=p=0", path], text=True).strip()


def decode_first_frame(path, pixel_format):
    with av.open(path) as container:
        return next(container.decode(video=0)).to_ndarray(format=pixel_format).astype(int)


def add_clean_aperture(path):
    """Add a clap box of 280×156 pixels from column 24 and row 10. The last box must be moov."""
    with path.open("r+b") as file:
        moov, offset = boxes._read_movie_box(file)
        entry = moov.find_descendant(b"trak", *boxes.SAMPLE_TABLE_PATH, b"stsd").children[0]
        aperture = bytes(boxes.Box(b"clap", struct.pack(">8i", 280, 1, 156, 1, 4, 1, -2, 1), []))
        fixed_size = boxes.VIDEO_ENTRY_DATA_BYTES
        entry.data = entry.data[:fixed_size] + aperture + entry.data[fixed_size:]
        file.seek(offset)
        file.write(bytes(moov))
    return path


@pytest.mark.parametrize(
    ("encoder", "codec", "suffix"),
    [("libx264", None, "mov"), ("mjpeg", "hevc", "mp4"), ("prores -profile:v 1", "prores", "mov")],
)
def test_clean_aperture_is_copied_between_mp4_and_mov(
    create_video, exiftool, encoder, codec, suffix
):
    source = add_clean_aperture(create_video("in.mov", f"-c:v {encoder}"))
    target, _ = transcode(source, suffix, codec=codec, quality=60, keep_tags=False)
    assert exiftool("-s3", "-CleanAperture*", target).split() == [b"280", b"156", b"4", b"-2"]
    assert probe_entry(target, "stream=width,height") == "320,180"


def test_clean_aperture_is_applied_before_max_size(create_video, exiftool):
    source = add_clean_aperture(create_video("in.mov", ""))
    target, _ = transcode(source, "mov", max_size=140)
    assert probe_entry(target, "stream=width,height") == "140,78"
    assert not exiftool("-s3", "-CleanAperture*", target)


@pytest.mark.parametrize("interlacing", ["", "-flags +ildct+ilme -top 1"])
def test_clean_aperture_is_applied_for_other_containers(create_video, interlacing):
    source = add_clean_aperture(create_video("in.mov", f"-crf 1 {interlacing}"))
    target, _ = transcode(source, "mkv", codec="ffv1")
    expected = decode_first_frame(source, "gray")[10:166, 24:304]
    assert np.median(np.abs(decode_first_frame(target, "gray") - expected)) <= 1
    assert probe_entry(target, "stream=width,height") == "280,156"


@pytest.mark.parametrize(
    ("name", "options", "rate", "timecode", "expected"),
    [
        ("in.mov", "-flags +ildct -top 1", "25", "10:00:00:20", "10:00:00:40"),
        ("in.mov", "-flags +ildct -top 1", "30000/1001", "01:01:00;02", "01:01:00;04"),
        ("in.mxf", "-flags +ildct -top 1", "25", "10:00:00:07", "10:00:00:14"),
        ("in.mkv", "-flags +ildct -top 1", "25", "10:00:00:07", "10:00:00:14"),
        ("in.mov", "", "25", "10:00:00:20", "10:00:00:20"),
    ],
)
def test_timecode_refers_to_the_same_instant(create_video, name, options, rate, timecode, expected):
    target, _ = transcode(create_video(name, f"{options} -timecode {timecode}", rate), "mov")
    assert probe_entry(target, "stream_tags=timecode") == expected


@pytest.mark.parametrize(
    ("pixel_format", "codec", "suffix", "expected"),
    [
        ("yuv422p", None, "mp4", "yuv422p"),
        ("yuv422p10le", "hevc", "mp4", "yuv422p10le"),
        ("yuv422p", None, "webm", "yuv422p"),
        ("yuv422p10le", None, "y4m", "yuv422p10le"),
        ("yuv444p", None, "mp4", "yuv444p"),
        ("yuv444p10le", "prores", "mov", "yuv444p12le"),
    ],
)
def test_vertical_chroma_resolution_is_kept(create_video, pixel_format, codec, suffix, expected):
    stripes = f"format={pixel_format[:7]},geq=lum=128:cb=108+40*(Y-2*floor(Y/2)):cr=128"
    source = create_video("in.mkv", f"-vf {stripes} -pix_fmt {pixel_format} -c:v ffv1")
    target, notes = transcode(source, suffix, codec=codec)
    assert probe_entry(target, "stream=pix_fmt") == expected
    assert notes == []
    _, source_cb, _ = decode_first_frame(source, "yuv444p")
    _, target_cb, _ = decode_first_frame(target, "yuv444p")
    assert source_cb.std() == pytest.approx(20, abs=1)
    assert np.abs(target_cb - source_cb).mean() < 2


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv411p", "gray", "bgr0"])
def test_other_sources_become_420(create_video, pixel_format):
    target, notes = transcode(create_video("in.mkv", f"-pix_fmt {pixel_format} -c:v ffv1"), "mp4")
    assert probe_entry(target, "stream=pix_fmt") in ("yuv420p", "yuvj420p")
    assert notes == []


def test_reduced_chroma_sampling_is_reported(create_video):
    _, notes = transcode(create_video("in.mkv", "-pix_fmt yuva444p -c:v ffv1"), "webm")
    assert notes == ["not carried over: 4:4:4 chroma"]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_y4m_has_the_frame_rate_of_its_source(create_video, suffix):
    target, _ = transcode(create_video(f"in.{suffix}", "-c:v libx264", "30000/1001"), "y4m")
    assert Fraction(probe_entry(target, "stream=r_frame_rate")) == Fraction(30000, 1001)
