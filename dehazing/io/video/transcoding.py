"""Transforms a video frame by frame, and preserves its other tracks and its metadata."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import av
import tqdm
from av.container import OutputContainer
from av.stream import Stream

from dehazing.errors import DehazingError, prefix_errors
from dehazing.io.paths import write_atomically
from dehazing.io.video import boxes, containers, fingerprints, tracks
from dehazing.io.video.demuxing import Demuxer
from dehazing.io.video.options import VideoOptions
from dehazing.io.video.packets import Packet, get_stream
from dehazing.io.video.tracks import TrackWriter
from dehazing.io.video.video_track import TransformFactory, VideoTrackTranscoder

TIMECODE_PATTERN = re.compile(r"(?P<seconds>\d+:\d+:\d+[:;.])(?P<frame>\d{1,3})")


class TranscodingReport(NamedTuple):
    """The outcome of transcoding one video.

    Attributes:
        notes: Messages for the user about what was converted or left out.
        is_damaged: Whether the source is corrupt or truncated.
        written_frame_count: The total over all video tracks.
        dropped_frame_count: The frames that were decoded, but dropped to keep up with the source.
    """

    notes: list[str]
    is_damaged: bool
    written_frame_count: int
    dropped_frame_count: int


def transform_video(
    source: Path,
    target: Path,
    create_transform: TransformFactory,
    options: VideoOptions,
    fingerprint: bytes = b"",
) -> TranscodingReport:
    """Transcode the file `source`, and write `target` atomically.

    Args:
        source: The input video.
        target: The output, whose extension selects the container format.
        create_transform: Returns the transform of one video track's upright frames.
        options: How to encode.
        fingerprint: Is stored in the output; for a damaged source, its damage marker is.
    """
    container_format = containers.get_container_format(target)
    source.open("rb").close()  # An OSError describes an unreadable file better than FFmpeg does.
    with (
        translate_errors(source, target),
        containers.open_input(source) as reader,
        write_atomically(target) as temporary_path,
    ):
        restores_boxes = container_format in containers.MP4_FORMATS and "mp4" in reader.format.name
        transcoder = Transcoder(Demuxer(reader), options, restores_boxes)
        report = transcoder.transcode(temporary_path, container_format, create_transform)
        if restores_boxes:
            boxes.restore_boxes(source, temporary_path, transcoder.track_indices, options)
        if report.is_damaged:
            fingerprint = fingerprints.compute_damage_marker(fingerprint)
        fingerprints.write_fingerprint(temporary_path, container_format, fingerprint)
    return report


@contextlib.contextmanager
def translate_errors(source: Path | str, target: Path | str) -> Iterator[None]:
    """Turn FFmpeg's errors into DehazingError, and put `source` before each one's message.

    Other exceptions are programming errors, and pass unchanged.
    """
    with prefix_errors(source):
        try:
            yield
        except av.FFmpegError as error:
            raise DehazingError(f"could not transcode to {target} ({error.strerror})") from error


class Transcoder:
    """Writes the packets of `demuxer` to one output, with a TrackWriter for each track.

    Args:
        demuxer: The input.
        options: How to encode.
        restores_boxes: Whether the caller will run `boxes.restore_boxes` on the output.

    Attributes:
        track_indices: The output stream's index for the index of each stream that was kept.
    """

    def __init__(self, demuxer: Demuxer, options: VideoOptions, restores_boxes: bool) -> None:
        self.track_indices: dict[int, int] = {}
        self._demuxer = demuxer
        self._reader = demuxer.reader
        self._options = options
        self._restores_boxes = restores_boxes
        self._video_tracks = {
            stream.index: VideoTrackTranscoder(stream, options, demuxer.is_behind, restores_boxes)
            for stream in self._reader.streams.video
            if not containers.is_cover_art(stream)
        }
        if not self._video_tracks:
            raise DehazingError("it has no video track")
        self._unsupported_features: list[str] = []
        self._stripped_tracks: list[str] = []

    def transcode(
        self, target: containers.Location, container_format: str, create_transform: TransformFactory
    ) -> TranscodingReport:
        """Read the input to its end, and write `target` in `container_format`."""
        muxer_options = self._get_muxer_options(container_format)
        packet_count = sum(stream.frames for stream in self._reader.streams) or None
        with (
            contextlib.closing(iter(self._demuxer)) as packets,
            containers.open_output(target, container_format, muxer_options) as writer,
        ):
            pending_packets = self._decode_first_frames(packets)
            track_writers = self._add_tracks(writer, create_transform, pending_packets)
            if self._options.keep_tags:
                self._copy_container_metadata(writer)
            containers.write_header(writer, target)
            remaining_packets = tqdm.tqdm(
                packets, total=packet_count, unit="packet", leave=False, disable=None
            )
            for packet in itertools.chain(pending_packets, remaining_packets):
                if track_writer := track_writers.get(get_stream(packet).index):
                    track_writer.write(packet)
            for track_writer in track_writers.values():
                track_writer.flush()
        return self._create_report()

    def _get_muxer_options(self, container_format: str) -> dict[str, str]:
        # QuickTime keys have reverse-DNS names, which FFmpeg writes only with this flag.
        has_quicktime_keys = any("." in key for key in self._reader.metadata)
        muxer_writes_tags = self._options.keep_tags and not self._restores_boxes
        options = {}
        if has_quicktime_keys and muxer_writes_tags and container_format in containers.MP4_FORMATS:
            options["movflags"] = "use_metadata_tags"
        if self._options.is_recording:
            movflags = options.get("movflags", "")
            options |= containers.get_recording_options(container_format, movflags)
        return options

    def _decode_first_frames(self, packets: Iterator[Packet]) -> list[Packet]:
        """Read until every video track has a frame, and return the packets that were not used."""
        pending_packets = []
        for packet in packets:
            video_track = self._video_tracks.get(get_stream(packet).index)
            if video_track and not video_track.pending_frames:
                video_track.decode(packet)
            else:
                pending_packets.append(packet)
            if all(track.pending_frames for track in self._video_tracks.values()):
                return pending_packets
        for video_track in self._video_tracks.values():
            if not video_track.pending_frames:
                video_track.decode(None)
        return pending_packets

    def _add_tracks(
        self,
        writer: OutputContainer,
        create_transform: TransformFactory,
        pending_packets: list[Packet],
    ) -> dict[int, TrackWriter]:
        """Add the output streams, and return their writers by the input stream's index."""
        track_writers = {}
        for stream in self._reader.streams:
            track_writer: TrackWriter | None
            if video_track := self._video_tracks.get(stream.index):
                self._unsupported_features += video_track.start(writer, create_transform)
                track_writer = video_track
            else:
                track_writer = self._add_non_video_track(stream, writer, pending_packets)
            if track_writer is None:
                continue
            track_writers[stream.index] = track_writer
            self.track_indices[stream.index] = track_writer.stream.index
            track_writer.stream.disposition = stream.disposition
            if self._options.keep_tags:
                track_writer.stream.metadata.update(_convert_tags(stream.metadata, video_track))
        return track_writers

    def _add_non_video_track(
        self, stream: Stream, writer: OutputContainer, pending_packets: list[Packet]
    ) -> TrackWriter | None:
        """Return the writer of `stream`, or None after recording why it is left out."""
        if stream.type != "audio" and not self._options.keep_tags:
            # Subtitles are stripped too, because drones write GPS positions into them.
            self._stripped_tracks.append(tracks.describe_track(stream))
            return None
        if containers.is_cover_art(stream) and self._restores_boxes:
            return None  # MP4 stores it among the tags, which are restored.
        first_packet_data = next(
            (bytes(packet) for packet in pending_packets if packet.stream is stream), b""
        )
        track_writer = tracks.create_track_writer(
            stream, writer, self._restores_boxes, first_packet_data
        )
        if track_writer is None and not tracks.is_generated_by_muxer(stream):
            self._unsupported_features.append(tracks.describe_track(stream))
        return track_writer

    def _copy_container_metadata(self, writer: OutputContainer) -> None:
        first_video_track = next(iter(self._video_tracks.values()))
        writer.metadata.update(_convert_tags(self._reader.metadata, first_video_track))
        writer.set_chapters(self._reader.chapters())

    def _create_report(self) -> TranscodingReport:
        video_tracks = self._video_tracks.values()
        notes = [
            "deinterlaced, to a frame for each field"
            for track in video_tracks
            if track.decoder.deinterlaces
        ]
        if self._unsupported_features:
            notes.append(f"not carried over: {', '.join(self._unsupported_features)}")
        if self._stripped_tracks:
            track_names = ", ".join(self._stripped_tracks)
            notes.append(f"stripped, as they may contain GPS positions: {track_names}")
        has_damaged_track = any(track.decoder.is_damaged for track in video_tracks)
        return TranscodingReport(
            notes,
            is_damaged=self._demuxer.is_damaged or has_damaged_track,
            written_frame_count=sum(track.written_frame_count for track in video_tracks),
            dropped_frame_count=sum(track.dropped_frame_count for track in video_tracks),
        )


def _convert_tags(
    tags: Mapping[str, str], video_track: VideoTrackTranscoder | None
) -> dict[str, str]:
    """Return `tags` for the output. If `video_track` is deinterlaced, timecode frames double."""
    converted_tags = dict(tags)
    if video_track is None or not video_track.decoder.deinterlaces:
        return converted_tags
    for key, value in tags.items():
        match = TIMECODE_PATTERN.fullmatch(value)
        if key.lower() == "timecode" and match:
            converted_tags[key] = f"{match['seconds']}{2 * int(match['frame']):02d}"
    return converted_tags
