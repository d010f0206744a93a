"""Video through standard input and standard output."""

import io
import subprocess
import sys
import threading

import av
import pytest

DEHAZE_COMMAND = [sys.executable, "-m", "dehazing.cli.dehaze"]
Y4M_FRAME_HEADER = b"FRAME\n"


@pytest.mark.parametrize("input_format", ["mpegts", "yuv4mpegpipe", "matroska"])
@pytest.mark.parametrize(
    ("flags", "expected_format"), [([], "mpegts"), (["--format=y4m"], "yuv4mpegpipe")]
)
def test_pipe_keeps_every_frame(
    tmp_path, encode_clip, assert_clip_is_dehazed, input_format, flags, expected_format
):
    command = [*DEHAZE_COMMAND, "-", "-o", "-", *flags]
    clip = encode_clip(30, input_format)
    process = subprocess.run(command, input=clip, capture_output=True, check=True, cwd=tmp_path)
    with av.open(io.BytesIO(process.stdout)) as container:
        assert container.format.name == expected_format
        frames = list(container.decode(video=0))
    assert len(frames) == 30
    assert_clip_is_dehazed(frames)
    assert list(tmp_path.iterdir()) == []
    assert b"Warning" not in process.stderr


def test_first_y4m_frame_is_written_after_at_most_three_input_frames(encode_clip):
    header, *frames = encode_clip(8, "yuv4mpegpipe").split(Y4M_FRAME_HEADER)
    command = [*DEHAZE_COMMAND, "-", "-o", "-", "--format=y4m"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(20, process.kill)
        watchdog.start()
        process.stdin.write(Y4M_FRAME_HEADER.join([header, *frames[:3]]))
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"YUV4MPEG2")
        assert len(process.stdout.read(len(frames[0]))) == len(frames[0])
        watchdog.cancel()
        process.communicate()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_recording_is_playable_after_sigkill(tmp_path, encode_clip, decode_clip, suffix):
    target = tmp_path / f"out.{suffix}"
    command = [*DEHAZE_COMMAND, "-", "-o", target, "--live=false"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        # This blocks until all but the pipe's buffer has been read.
        process.stdin.write(encode_clip(200, "yuv4mpegpipe"))
        process.kill()
    assert len(decode_clip(target.read_bytes())) >= 100


def test_recording_never_overwrites_the_file_on_standard_input(tmp_path, encode_clip):
    path = tmp_path / "in.ts"
    clip = encode_clip(5)
    path.write_bytes(clip)
    with path.open("rb") as file:
        process = subprocess.run([*DEHAZE_COMMAND, "-", "-o", path, "--overwrite"], stdin=file)
    assert process.returncode == 1
    assert path.read_bytes() == clip
