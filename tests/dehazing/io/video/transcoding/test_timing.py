"""Timestamps, synchronization and damaged input."""

from fractions import Fraction

import av
import pytest

from tests.dehazing.io.video.transcoding.helpers import probe_file, read_frames, to_rgb, write_clip


def read_timestamps(path):
    with av.open(path) as reader:
        packets = [packet for packet in reader.demux(video=0) if packet.size]
        # AVI stores only decoding times; FFmpeg guesses the presentation times.
        is_avi = path.suffix == ".avi"
        return sorted(
            (packet.dts if is_avi else packet.pts) * packet.time_base for packet in packets
        )


def read_audio_packets(path):
    with av.open(path) as reader:
        packets = (packet for packet in reader.demux(audio=0) if packet.size)
        return [(bytes(packet), packet.pts * packet.time_base) for packet in packets]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("mp4", {}),
        ("mov", {}),
        ("mkv", {}),
        ("avi", {"codec": "mpeg4", "audio_codec": "pcm_s16le"}),
        ("avi", {"audio_codec": "pcm_s16le"}),
    ],
)
def test_frames_timestamps_and_audio_are_preserved(
    tmp_path, image, dehaze_synthetic, suffix, options
):
    source = write_clip(tmp_path / f"in.{suffix}", image, **options)
    target = tmp_path / f"out.{suffix}"
    assert dehaze_synthetic(source, "-o", target)[0] == 0
    source_frames = read_frames(source)
    target_frames = read_frames(target)
    assert len(target_frames) == len(source_frames)
    assert read_timestamps(target) == read_timestamps(source)
    assert read_audio_packets(target) == read_audio_packets(source)
    assert to_rgb(target_frames[-1]).std() > 1.3 * to_rgb(source_frames[-1]).std()
    with av.open(source) as original, av.open(target) as result:
        assert result.streams.video[0].codec_context.name == "h264"
        assert result.metadata["title"] == "Ridge"
        assert result.duration == pytest.approx(original.duration, abs=2000)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("mp4", {}), ("mkv", {"codec": "ffv1"}), ("avi", {"codec": "mpeg4", "audio_codec": "mp2"})],
)
def test_truncated_video_is_reported_and_its_decodable_frames_are_written(
    tmp_path, image, dehaze_synthetic, suffix, options
):
    path = write_clip(tmp_path / f"in.{suffix}", image, milliseconds=range(0, 3000, 40), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    status, _, (error,) = dehaze_synthetic(path)
    assert status == 1
    assert "damaged" in error
    min_frame_count = int(probe_file(path)["streams"][0]["nb_read_frames"]) - 1
    assert min_frame_count > 5
    assert len(read_frames(tmp_path / f"in_dehazed.{suffix}")) >= min_frame_count


def test_one_corrupt_packet_drops_one_frame(tmp_path, run_ffmpeg, dehaze_synthetic):
    path = run_ffmpeg("in.mp4", "-g 1")
    with av.open(path) as reader:
        offset = list(reader.demux(video=0))[20].pos
    content = path.read_bytes()
    path.write_bytes(content[:offset] + b"\xff" * 8 + content[offset + 8 :])
    assert dehaze_synthetic(path)[0] == 1
    times = [frame.time for frame in read_frames(tmp_path / "in_dehazed.mp4")]
    assert times == [index / 25 for index in range(50) if index != 20]


def test_repeated_timestamps_drop_no_frame(tmp_path, image, dehaze_synthetic):
    source = write_clip(tmp_path / "in.mkv", image, codec="ffv1", milliseconds=[0, 40, 80, 80, 120])
    assert dehaze_synthetic(source, "-o", tmp_path / "out.mp4")[0] == 0
    times = [frame.time for frame in read_frames(tmp_path / "out.mp4")]
    assert times == pytest.approx([0, 0.04, 0.08, 0.08, 0.12], abs=2e-3)


def test_timestamps_that_restart_are_made_continuous(tmp_path, run_ffmpeg, dehaze_synthetic):
    path = run_ffmpeg("in.ts", "-c:v libx264 -c:a ac3")
    path.write_bytes(2 * path.read_bytes())
    dehaze_synthetic(path, "-o", tmp_path / "out.mp4")
    for stream in probe_file(tmp_path / "out.mp4")["streams"]:
        assert float(stream["duration"]) == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize("suffix", ["avi", "mp4"])
def test_start_between_keyframes_stays_in_sync(tmp_path, run_ffmpeg, dehaze_synthetic, suffix):
    options = "-c:v libx264 -g 20 -bf 0 -x264-params repeat-headers=1 -c:a pcm_s16le"
    complete_path = run_ffmpeg("complete.avi", options)
    skipped_count = 10
    with av.open(complete_path) as reader, av.open(tmp_path / "in.avi", "w") as writer:
        streams = [writer.add_stream_from_template(stream) for stream in reader.streams]
        streams[0].time_base = reader.streams[0].time_base
        for packet in reader.demux():
            is_video = packet.stream.type == "video"
            if not packet.size or (is_video and packet.dts < skipped_count):
                continue
            if is_video:
                packet.dts -= skipped_count
            packet.pts = packet.dts
            packet.stream = streams[packet.stream.index]
            writer.mux(packet)
    target = tmp_path / f"out.{suffix}"
    assert dehaze_synthetic(tmp_path / "in.avi", "-o", target)[0] == 0
    assert read_timestamps(target) == [Fraction(index, 25) for index in range(10, 40)]


def test_interlaced_video_gives_one_frame_per_field(tmp_path, run_ffmpeg, dehaze_synthetic):
    source = run_ffmpeg("in.mp4", "-s 120x84 -flags +ildct+ilme -top 1")
    status, _, (note,) = dehaze_synthetic(source)
    assert status == 0
    assert "deinterlaced" in note
    expected = [Fraction(index, 50) for index in range(100)]
    assert read_timestamps(tmp_path / "in_dehazed.mp4") == expected
