"""Encodes one video track."""

import math
from typing import cast

import av
from av.container import OutputContainer

from dehazing.errors import DehazingError
from dehazing.io.video.containers import MP4_FORMATS, Y4M_FORMAT, supports_stream
from dehazing.io.video.conversion import FrameConverter
from dehazing.io.video.options import ENCODERS, PRESETS, VideoOptions
from dehazing.io.video.packets import Packet, Rational

ALPHA_CODECS = {"mov": "prores", "matroska": "ffv1", "webm": "vp9"}  # By container format.
RAW_CODEC = "wrapped_avframe"
MAX_CRF = 51
CRF_PER_QUALITY = 0.35  # A quality of 95 is CRF 18.
VP9_CRF_OFFSET = 6
PRORES_PROFILES = {1: "proxy", 50: "lt", 75: "standard", 90: "hq"}  # By minimum quality.
LOW_DELAY_KEYFRAME_INTERVAL = 50  # Frames, so that a client can join within two seconds.
# These muxers accept any codec, but write all except TRANSPORT_CODECS as unplayable private data.
TRANSPORT_FORMATS = ("mpegts", "rtsp")
TRANSPORT_CODECS = ("h264", "hevc")
BROADCAST_FORMATS = ("rtsp", "flv")  # Their servers and clients expect 4:2:0.


class Encoder:
    """Adds a video stream to `writer`, and encodes frames into it.

    Args:
        writer: The output, whose header has not been written.
        source: Describes the source's frames: size, bit depth, alpha, colour tags and rotation.
        rate: Frames per second.
        time_base: The unit of the frames' timestamps, in seconds.
        options: The codec and its quality.

    Attributes:
        stream: The output stream.
        pixel_format: The pixel format that `encode` takes.
        unsupported_features: The source's features that `pixel_format` cannot represent.
    """

    def __init__(
        self,
        writer: OutputContainer,
        source: FrameConverter,
        rate: Rational,
        time_base: Rational,
        options: VideoOptions,
    ) -> None:
        container_format = writer.format.name
        codec = _choose_codec(container_format, source, options)
        chroma_sampling = _choose_chroma_sampling(codec, container_format, source)
        codec_options = _get_codec_options(codec, container_format, options, chroma_sampling)
        self.pixel_format = _choose_pixel_format(codec, chroma_sampling, source)
        self.unsupported_features = _list_unsupported_features(
            source, self.pixel_format, chroma_sampling
        )
        self._writer = writer
        # Y4M has no timestamps, and FFmpeg writes the inverse of the time base as its frame rate.
        self._time_base = 1 / rate if codec == RAW_CODEC else time_base
        self._durations_by_pts: dict[int | None, int] = {}
        self._last_pts: int | None = None
        self._needs_start_padding = container_format == "avi"

        def add_stream(output: OutputContainer) -> av.VideoStream:
            width, height = source.size["width"], source.size["height"]
            encoder_name = ENCODERS.get(codec, codec)
            stream = cast(
                av.VideoStream,
                output.add_stream(encoder_name, rate, codec_options, width=width, height=height),
            )
            stream.time_base = self._time_base
            context = stream.codec_context
            context.time_base = self._time_base
            context.pix_fmt = self.pixel_format
            context.thread_type = "SLICE" if options.low_delay else "AUTO"
            if codec == "hevc" and container_format in MP4_FORMATS:
                context.codec_tag = "hvc1"  # Apple's players reject FFmpeg's default, hev1.
            return stream

        is_unplayable = container_format in TRANSPORT_FORMATS and codec not in TRANSPORT_CODECS
        if is_unplayable or (options.codec and not supports_stream(container_format, add_stream)):
            raise DehazingError(
                f"{container_format} does not support {codec}; name a .mov or .mkv file with -o"
            )
        self.stream = add_stream(writer)
        for name, value in source.tags.items():
            setattr(self.stream.codec_context, name, value)
        if source.display_matrix:
            self.stream.set_display_matrix(source.display_matrix)

    def encode(self, frame: av.VideoFrame, source_frame: av.VideoFrame) -> None:
        """Encode and mux `frame`, with the timestamp and the duration of `source_frame`."""
        assert source_frame.pts is not None  # The decoder gives every frame one.
        tick_ratio = source_frame.time_base / self._time_base
        pts = round(source_frame.pts * tick_ratio)
        if self._last_pts is not None:
            # The muxer may have chosen a coarser time base, in which timestamps must still differ.
            min_step = math.ceil(self.stream.time_base / self._time_base)
            pts = max(pts, self._last_pts + min_step)
        self._last_pts = pts
        self._durations_by_pts[pts] = round(source_frame.duration * tick_ratio)
        frame.pts = pts
        frame.time_base = self._time_base
        self._mux_packets(self.stream.encode(frame))

    def flush(self) -> None:
        """Mux the frames that the codec has buffered."""
        self._mux_packets(self.stream.encode(None))

    def _mux_packets(self, packets: list[av.Packet[av.VideoStream]]) -> None:
        for packet in packets:
            if self._needs_start_padding and (packet.pts or 0) > 0:
                self._writer.mux(self._create_padding_packet())
            self._needs_start_padding = False
            packet.duration = self._durations_by_pts.pop(packet.pts, 0)
            self._writer.mux(packet)

    def _create_padding_packet(self) -> Packet:
        """Return an empty packet at time 0, without which AVI moves the first frame there."""
        packet = av.Packet(0)
        packet.pts = 0
        packet.dts = 0
        packet.time_base = self._time_base
        packet.stream = self.stream
        return packet


def _choose_codec(container_format: str, source: FrameConverter, options: VideoOptions) -> str:
    """Return `options.codec`, or else the container's usual codec for the source's alpha or HDR."""
    if container_format == Y4M_FORMAT:
        return RAW_CODEC
    if options.codec:
        return options.codec
    if container_format == "webm":
        return "vp9"
    if source.has_alpha and container_format in ALPHA_CODECS:
        return ALPHA_CODECS[container_format]
    return "hevc" if source.space.hdr and container_format != "avi" else "h264"


def _choose_chroma_sampling(codec: str, container_format: str, source: FrameConverter) -> int:
    """Return 444, 422 or 420: the source's, where the codec and the container allow it."""
    if codec == "ffv1":
        return 444
    if codec == "prores":
        return 444 if source.has_alpha else max(source.chroma_sampling, 422)
    if codec == "vp9":
        return 420 if source.has_alpha else source.chroma_sampling
    sampling = 420 if container_format in BROADCAST_FORMATS else source.chroma_sampling
    # H.264 and HEVC cannot subsample a dimension of odd length.
    has_odd_width = source.size["width"] % 2 == 1
    has_odd_height = source.size["height"] % 2 == 1
    if has_odd_width or (has_odd_height and sampling == 420):
        return 444
    return sampling


def _choose_bit_depth(codec: str, source: FrameConverter) -> int:
    if codec == "ffv1":
        if source.bits > 10:
            return 16
        return 10 if source.bits > 8 else 8
    if codec == "vp9" and source.has_alpha:
        return 8
    return 10 if codec == "prores" or source.bits > 8 or source.space.hdr else 8


def _choose_pixel_format(codec: str, chroma_sampling: int, source: FrameConverter) -> str:
    planes = "yuva" if source.has_alpha and codec in ALPHA_CODECS.values() else "yuv"
    bit_depth = _choose_bit_depth(codec, source)
    depth_suffix = "" if bit_depth == 8 else f"{bit_depth}le"
    return f"{planes}{chroma_sampling}p{depth_suffix}"


def _list_unsupported_features(
    source: FrameConverter, pixel_format: str, chroma_sampling: int
) -> list[str]:
    components = av.VideoFormat(pixel_format).components
    features = []
    if source.has_alpha and not components[-1].is_alpha:
        features.append("alpha")
    if source.bits > components[0].bits:
        features.append(f"{source.bits - components[0].bits} of its bits")
    if source.chroma_sampling > chroma_sampling:
        ratio = ":".join(str(source.chroma_sampling))  # 444 becomes 4:4:4.
        features.append(f"{ratio} chroma")
    return features


def _get_codec_options(
    codec: str, container_format: str, options: VideoOptions, chroma_sampling: int
) -> dict[str, str]:
    if codec == RAW_CODEC:
        return {}
    if codec == "ffv1":
        return {"level": "3"}
    if codec == "prores":
        threshold = max(minimum for minimum in PRORES_PROFILES if minimum <= options.quality)
        return {"profile": "4444" if chroma_sampling == 444 else PRORES_PROFILES[threshold]}
    crf = round(MAX_CRF - CRF_PER_QUALITY * options.quality)
    if codec == "vp9":
        speed = len(PRESETS) - 1 - PRESETS.index(options.preset)
        return {"crf": str(crf + VP9_CRF_OFFSET), "b": "0", "cpu-used": str(speed), "row-mt": "1"}
    codec_options = {"crf": str(crf), "preset": options.preset}
    if options.low_delay:
        codec_options |= {"tune": "zerolatency", "g": str(LOW_DELAY_KEYFRAME_INTERVAL)}
    if codec == "hevc":
        codec_options["x265-params"] = "log-level=none"
    if container_format == "avi":
        codec_options["bf"] = "0"  # AVI stores no PTS, which B-frames need.
    return codec_options
