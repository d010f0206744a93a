"""Tags, chapters and the tracks other than video."""

import subprocess
from fractions import Fraction

import av
import pytest

from tests.dehazing.io.video.transcoding.helpers import probe_file, write_clip


@pytest.fixture
def drone_clip(tmp_path, run_ffmpeg, exiftool):
    """A clip with a GPS position in subtitles, in QuickTime keys and in a vendor's data track."""
    (tmp_path / "log.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nGPS(48.8512,2.3)\n")
    with av.open(run_ffmpeg("plain.mp4")) as reader, av.open(tmp_path / "data.mp4", "w") as writer:
        streams = [writer.add_stream_from_template(stream) for stream in reader.streams]
        data_stream = writer.add_data_stream("bin_data")
        data_stream.time_base = Fraction(1, 1000)
        data_packet = av.Packet(b"latitude 48.8512")
        data_packet.stream = data_stream
        data_packet.pts = 0
        data_packet.dts = 0
        data_packet.duration = 2000
        writer.mux(data_packet)
        for packet in reader.demux():
            if packet.size:
                packet.stream = streams[packet.stream.index]
                writer.mux(packet)
    command = "ffmpeg -v error -i data.mp4 -i log.srt -map 0 -map 0:a -map 1 -c copy -c:s mov_text"
    command += " -disposition:a:0 0 -disposition:a:1 default drone.mp4"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    path = tmp_path / "drone.mp4"
    path.write_bytes(path.read_bytes().replace(b"gpmd", b"djmd"))
    exiftool(
        "-Keys:GPSCoordinates=48.8512, 2.3",
        "-Keys:Make=Lens Co",
        "-UserData:Model=X",
        "-XMP-GSpherical:Spherical=true",
        "-XMP-GSpherical:ProjectionType=equirectangular",
        path,
    )
    return path


def test_tracks_flags_keys_and_projection_are_preserved(
    tmp_path, drone_clip, dehaze_synthetic, exiftool
):
    target = tmp_path / "out.mp4"
    status, _, notes = dehaze_synthetic(drone_clip, "-o", target)
    assert (status, notes) == (0, [])
    source_tracks, target_tracks = (
        [(stream["codec_tag_string"], stream["disposition"]) for stream in description["streams"]]
        for description in (probe_file(drone_clip), probe_file(target))
    )
    assert target_tracks == source_tracks
    assert "djmd" in dict(target_tracks)
    tag_groups = ["-Keys:all", "-UserData:all", "-XMP-GSpherical:all"]
    target_tags = exiftool(*tag_groups, target)
    assert target_tags == exiftool(*tag_groups, drone_clip)
    assert b"equirectangular" in target_tags
    assert b"latitude 48.8512" in target.read_bytes()
    _, _, notes = dehaze_synthetic(drone_clip, "-o", tmp_path / "out.mkv")
    assert "data track" in notes[0]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_strip_metadata_removes_the_position_from_all_tracks_and_tags(
    tmp_path, drone_clip, dehaze_synthetic, suffix
):
    assert drone_clip.read_bytes().count(b"48.85") == 3
    target = tmp_path / f"out.{suffix}"
    status, _, notes = dehaze_synthetic(drone_clip, "--strip_metadata", "-o", target)
    assert status == 0
    assert "subtitle track" in notes[-1]
    assert b"48.85" not in target.read_bytes()


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_cover_art_chapters_and_attachments_are_preserved(
    tmp_path, run_ffmpeg, dehaze_synthetic, suffix
):
    chapters = ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=2\ntitle=Dawn\n"
    (tmp_path / "chapters").write_text(chapters)
    run_ffmpeg("plain.mp4")
    source = tmp_path / f"in.{suffix}"
    target = tmp_path / f"in_dehazed.{suffix}"
    if suffix == "mkv":
        options = "-attach image.png -metadata:s:t:0 mimetype=image/png"
        options += " -attach chapters -metadata:s:t:1 mimetype=text/plain"
    else:
        options = "-i image.png -map 0 -map 2 -disposition:v:1 attached_pic"
    command = f"ffmpeg -v error -i plain.mp4 -i chapters {options} -c copy {source.name}"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    status, _, notes = dehaze_synthetic(source)
    assert (status, notes) == (0, [])
    source_types, target_types = (
        sorted(stream["codec_type"] for stream in probe_file(path)["streams"])
        for path in (source, target)
    )
    assert target_types == source_types
    with av.open(target) as reader:
        assert [chapter["metadata"]["title"] for chapter in reader.chapters()] == ["Dawn"]


def test_title_that_is_not_utf8_is_preserved(tmp_path, image, dehaze_synthetic):
    source = write_clip(tmp_path / "old.avi", image, codec="mjpeg", pixel_format="yuvj420p")
    source.write_bytes(source.read_bytes().replace(b"Ridge", "Crête".encode("latin-1")))
    assert dehaze_synthetic(source)[0] == 0
    with av.open(tmp_path / "old_dehazed.avi") as reader:
        assert reader.metadata["title"].encode(errors="surrogateescape") == b"Cr\xeate"
