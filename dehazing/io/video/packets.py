"""Type aliases for PyAV, and operations on single packets."""

from fractions import Fraction

import av
from av.stream import Stream

type Packet = av.Packet[Stream]
type Rational = av.AVRational | Fraction


def get_stream(packet: Packet) -> Stream:
    """Return the stream of a demuxed packet. Only a packet that was built by hand has none."""
    stream = packet.stream
    assert stream is not None
    return stream


def get_decoding_timestamp(packet: Packet) -> int | None:
    """Return the packet's DTS, or its PTS if it has no DTS."""
    return packet.pts if packet.dts is None else packet.dts


def shift_timestamps(packet: Packet, offset_seconds: Fraction) -> None:
    """Add `offset_seconds` to the packet's PTS and DTS, if they are set."""
    offset_ticks = round(offset_seconds / packet.time_base)
    if packet.pts is not None:
        packet.pts += offset_ticks
    if packet.dts is not None:
        packet.dts += offset_ticks
