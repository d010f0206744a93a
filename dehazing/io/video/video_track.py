"""Decodes, transforms and encodes one video track."""

import collections
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import av
from av.container import OutputContainer
from av.sidedata.sidedata import Type as SideData

from dehazing.errors import DehazingError
from dehazing.imaging.colour import ColourSpace
from dehazing.io.video.conversion import FrameConverter, Transform
from dehazing.io.video.decoding import Decoder
from dehazing.io.video.encoding import Encoder
from dehazing.io.video.options import VideoOptions

# Side data that is preserved only by copying the MP4 or MOV boxes that hold it.
BOX_SIDE_DATA = {
    SideData.SPHERICAL: "the 360° projection",
    SideData.STEREO3D: "the stereo layout",
}
UNSUPPORTED_SIDE_DATA = {
    SideData.DOVI_RPU_BUFFER: "Dolby Vision (its base layer is kept)",
    SideData.MASTERING_DISPLAY_METADATA: "HDR10's mastering data",
}
MAX_QUEUED_FRAMES = 4  # They are transformed while earlier ones are encoded and later ones decoded.

type TransformFactory = Callable[[ColourSpace], Transform]


class _QueuedFrame(NamedTuple):
    source: av.VideoFrame
    result: Future[av.VideoFrame]


class VideoTrackTranscoder:
    """Call `decode` until it yields a frame, then `start`, `write` for each packet, and `flush`.

    Attributes:
        decoder: The input's decoder.
        pending_frames: The decoded frames that have not yet been transformed.
        stream: The output stream, after `start`.
        written_frame_count: The number of encoded frames.
        dropped_frame_count: The number of frames skipped because `is_behind` returned True.
    """

    def __init__(
        self,
        source: av.VideoStream,
        options: VideoOptions,
        is_behind: Callable[[], bool],
        has_same_boxes: bool,
    ) -> None:
        if source.codec_context is None:
            raise DehazingError("its video codec is not supported")
        self._source = source
        self._options = options
        self._is_behind = is_behind
        self._has_same_boxes = has_same_boxes
        self._worker = ThreadPoolExecutor(1)  # Only one, because each frame depends on the last.
        self._queue: collections.deque[_QueuedFrame] = collections.deque()
        self.decoder = self._create_decoder()
        self.pending_frames: collections.deque[av.VideoFrame] = collections.deque()
        self.written_frame_count = 0
        self.dropped_frame_count = 0

    def decode(self, packet: av.Packet | None) -> None:
        """Decode and queue the frames of `packet`, or the remaining frames if it is None."""
        if packet is None:
            self.pending_frames.extend(self.decoder.flush())
            return
        assert isinstance(packet.stream, av.VideoStream)
        if packet.stream.container is not self._source.container:  # A live source has reconnected.
            self._source = packet.stream
            self.decoder = self._create_decoder()
        self.pending_frames.extend(self.decoder.decode(packet))

    def start(self, writer: OutputContainer, create_transform: TransformFactory) -> list[str]:
        """Add the output stream to `writer`, and return the names of the features that it drops."""
        if not self.pending_frames:
            raise DehazingError("none of its frames can be decoded")
        first_frame = self.pending_frames[0]
        self._converter = FrameConverter(first_frame, self._options.max_size)
        self._transform = create_transform(self._converter.space)
        self._encoder = Encoder(
            writer, self._converter, self.decoder.rate, self.decoder.time_base, self._options
        )
        self.stream = self._encoder.stream
        if self._source.sample_aspect_ratio:
            self.stream.codec_context.sample_aspect_ratio = self._source.sample_aspect_ratio
        return self._encoder.unsupported_features + self._list_dropped_side_data(first_frame)

    def write(self, packet: av.Packet | None) -> None:
        """Decode `packet`, submit its frames to the transform, and encode the oldest results."""
        self.decode(packet)
        while self.pending_frames:
            frame = self.pending_frames.popleft()
            if self.written_frame_count and self._is_behind():
                self.dropped_frame_count += 1
                continue
            result = self._worker.submit(
                self._converter.transform_frame, frame, self._transform, self._encoder.pixel_format
            )
            self._queue.append(_QueuedFrame(frame, result))
            self._drain_queue(max_length=0 if self._options.low_delay else MAX_QUEUED_FRAMES)

    def flush(self) -> None:
        """Write all the frames that the decoder, the queue and the encoder still hold."""
        self.write(None)
        self._drain_queue(max_length=0)
        self._encoder.flush()

    def _create_decoder(self) -> Decoder:
        # A clean aperture can be preserved only as a box, and at the same size.
        crops = not self._has_same_boxes or self._options.max_size is not None
        return Decoder(self._source, self._options.low_delay, crops)

    def _list_dropped_side_data(self, frame: av.VideoFrame) -> list[str]:
        names = UNSUPPORTED_SIDE_DATA | ({} if self._has_same_boxes else BOX_SIDE_DATA)
        side_data_types = frame.side_data.keys()
        return [names[data_type] for data_type in side_data_types if data_type in names]

    def _drain_queue(self, max_length: int) -> None:
        while len(self._queue) > max_length:
            source, result = self._queue.popleft()
            self._encoder.encode(result.result(), source)
            self.written_frame_count += 1
