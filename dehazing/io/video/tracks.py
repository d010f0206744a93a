"""Writes the tracks that are not dehazed: audio, subtitles, data, cover art and attachments."""

import contextlib
from typing import Protocol, cast

import av
from av.container import OutputContainer
from av.stream import Stream

from dehazing.io.video.containers import Y4M_FORMAT, is_cover_art, supports_stream
from dehazing.io.video.packets import Packet, get_decoding_timestamp

# These muxers accept any codec, but players recognize only the listed ones.
PLAYABLE_CODECS = {
    "mpegts": ("aac", "aac_latm", "ac3", "eac3", "mp2", "mp3", "opus", "dts", "dvb_subtitle"),
    "rtsp": ("opus", "pcm_alaw", "pcm_mulaw"),
}
AUDIO_SAMPLE_RATE = 48_000  # Hertz.
AUDIO_BIT_RATE_PER_CHANNEL = 96_000  # Bits per second.


class TrackWriter(Protocol):
    """Turns the packets of one input stream into those of one output stream."""

    @property
    def stream(self) -> Stream:
        """The output stream."""

    def write(self, packet: Packet) -> None:
        """Process one packet of the input stream."""

    def flush(self) -> None:
        """Write whatever is buffered, after the last packet."""


class PacketCopier:
    """Muxes packets into `stream` without decoding them."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._writer = cast(OutputContainer, stream.container)
        self._last_dts: int | None = None

    def write(self, packet: Packet) -> None:
        """Mux `packet`, delayed if necessary, since muxers require strictly increasing DTS."""
        dts = get_decoding_timestamp(packet)
        if dts is not None:
            pts = dts if packet.pts is None else packet.pts
            delay_ticks = 0 if self._last_dts is None else max(0, self._last_dts + 1 - dts)
            packet.pts = pts + delay_ticks
            packet.dts = dts + delay_ticks
            self._last_dts = packet.dts
        packet.stream = self.stream
        self._writer.mux(packet)

    def flush(self) -> None:
        """Do nothing, since no packet is buffered."""


class AttachmentWriter:
    """Stands for an attachment `stream`, whose data is written with the container's header."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def write(self, packet: Packet) -> None:
        """Discard `packet`, whose data the attachment already has."""

    def flush(self) -> None:
        """Do nothing, since no packet is buffered."""


class AudioTranscoder:
    """Re-encodes audio whose codec the container does not support, as AAC or, in WebM, Opus."""

    def __init__(self, writer: OutputContainer, channel_count: int) -> None:
        codec = "libopus" if writer.format.name == "webm" else "aac"
        layout = f"{channel_count}c"  # FFmpeg's default layout, since many recorders declare none.
        self.stream = cast(
            av.AudioStream, writer.add_stream(codec, AUDIO_SAMPLE_RATE, layout=layout)
        )
        self.stream.codec_context.bit_rate = AUDIO_BIT_RATE_PER_CHANNEL * channel_count
        self._packet_copier = PacketCopier(self.stream)
        self._resampler: av.AudioResampler | None = None
        self._input_format: tuple[str, str, int] | None = None

    def write(self, packet: Packet) -> None:
        """Decode, resample, encode and mux `packet`. A corrupt packet leaves a gap."""
        with contextlib.suppress(av.InvalidDataError):
            for frame in cast(list[av.AudioFrame], packet.decode()):
                self._update_resampler(frame)
                self._resample_and_encode(frame)

    def flush(self) -> None:
        """Write the samples that the resampler and the encoder have buffered."""
        self._resample_and_encode(None)
        self._encode_frame(None)

    def _update_resampler(self, frame: av.AudioFrame) -> None:
        """Replace the resampler if the input format changes, as it does between TV programmes."""
        input_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if input_format == self._input_format:
            return
        self._resample_and_encode(None)
        context = self.stream.codec_context
        self._resampler = av.AudioResampler(context.format, context.layout, AUDIO_SAMPLE_RATE)
        self._input_format = input_format

    def _resample_and_encode(self, frame: av.AudioFrame | None) -> None:
        """Pass `frame` through the resampler. None flushes the resampler."""
        if self._resampler is None:
            return
        for resampled_frame in self._resampler.resample(frame):
            self._encode_frame(resampled_frame)

    def _encode_frame(self, frame: av.AudioFrame | None) -> None:
        for packet in cast(list[Packet], self.stream.encode(frame)):
            self._packet_copier.write(packet)


def create_track_writer(
    source: Stream, writer: OutputContainer, restores_boxes: bool, first_packet_data: bytes
) -> TrackWriter | None:
    """Add an output stream for `source` to `writer`.

    Args:
        source: An input stream other than a video track.
        writer: The output, whose header has not been written.
        restores_boxes: Whether `boxes.restore_boxes` will follow, which data tracks need.
        first_packet_data: The stream's first packet, which for cover art is the encoded image.

    Returns:
        The new stream's writer, or None if no stream was added.
    """
    container_format = writer.format.name
    if container_format == Y4M_FORMAT:
        return None
    if source.type == "data":
        if not restores_boxes or is_generated_by_muxer(source):
            return None
        return PacketCopier(_add_data_stream(source, writer))

    def add_stream_copy(output: OutputContainer) -> Stream:
        stream = output.add_stream_from_template(source, opaque=True)
        stream.disposition = source.disposition
        return stream

    if source.type == "attachment":
        return PacketCopier(add_stream_copy(writer)) if container_format == "matroska" else None
    context = source.codec_context
    if context is None:
        return None
    if is_cover_art(source) and container_format == "matroska":
        return _attach_cover_art(writer, context.name, first_packet_data)
    playable_codecs = PLAYABLE_CODECS.get(container_format)
    is_playable = playable_codecs is None or context.codec.canonical_name in playable_codecs
    if is_playable and supports_stream(container_format, add_stream_copy):
        return PacketCopier(add_stream_copy(writer))
    if isinstance(context, av.AudioCodecContext) and context.channels > 0:
        return AudioTranscoder(writer, context.channels)
    return None


def is_generated_by_muxer(stream: Stream) -> bool:
    """Return True for a timecode or chapter track, which the muxer generates from the metadata."""
    if stream.type != "data":
        return False
    chapter_count = len(stream.container.chapters())
    is_chapter_track = chapter_count > 0 and stream.frames == chapter_count
    return is_chapter_track or "timecode" in stream.metadata


def describe_track(stream: Stream) -> str:
    """Return a name for messages, such as "audio track 1 (aac)"."""
    name = "cover art" if is_cover_art(stream) else f"{stream.type} track {stream.index}"
    return f"{name} ({stream.codec_context.name})" if stream.codec_context else name


def _add_data_stream(source: Stream, writer: OutputContainer) -> Stream:
    if writer.format.name == "mov":
        return writer.add_stream_from_template(source)
    stream = writer.add_data_stream("bin_data")  # The only data codec that FFmpeg muxes into MP4.
    stream.time_base = source.time_base
    return stream


def _attach_cover_art(writer: OutputContainer, codec: str, image_data: bytes) -> AttachmentWriter:
    """Add cover art as an attachment, which is how Matroska stores it."""
    image_format = "png" if codec == "png" else "jpeg"
    stream = writer.add_attachment(f"cover.{image_format}", f"image/{image_format}", image_data)
    return AttachmentWriter(stream)
