"""Parses an XMP packet, within limits on the time and memory that its DOM takes."""

import codecs
import re
from xml.dom import expatbuilder, minidom
from xml.parsers.expat import ExpatError

RDF_NAMESPACE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
MAX_NODE_COUNT = 50_000  # Tags and attributes. A node takes about 500 bytes of memory.
MAX_DEPTH = 100  # minidom recurses once or twice for each level.
DECLARATION_PATTERN = re.compile(
    rb"""(?:\xef\xbb\xbf)?<\?xml\s[^>]{0,80}?encoding\s?=\s?["']([\w.:-]{1,40})["'][^>]{0,80}\?>"""
)
UTF16_ENCODINGS_BY_PREFIX = {
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}


def to_utf8(packet: bytes) -> bytes:
    """Return `packet` in UTF-8, which is all that most formats allow, without an XML declaration.

    A packet that is not valid in the encoding that it declares keeps its bytes.
    """
    encoding = UTF16_ENCODINGS_BY_PREFIX.get(packet[:2])
    body = packet
    declaration = DECLARATION_PATTERN.match(packet)
    if declaration:
        encoding = declaration[1].decode()
        body = packet[declaration.end() :]
    if encoding is None or encoding.lower() == "utf-8":
        return packet
    try:
        # The declaration matched as ASCII, so an encoding that is incompatible with ASCII is wrong.
        if declaration and "<".encode(encoding) != b"<":
            return body
        converted = body.decode(encoding).encode()
    except LookupError, UnicodeError:
        return body
    declaration = DECLARATION_PATTERN.match(converted)
    return converted[declaration.end() :] if declaration else converted


def count_nodes(packet: bytes) -> int:
    """Return an upper bound on the number of tags and attributes, without parsing."""
    return max(packet.count(b"<"), packet.count(b">")) + packet.count(b"=")


def parse_packet(packet: bytes) -> minidom.Document | None:
    """Return the DOM of `packet`, or None if it is not RDF, is malformed or exceeds a limit."""
    # XMP has no DTD, whose entities could expand beyond any of the limits.
    if count_nodes(packet) > MAX_NODE_COUNT or b"<!DOCTYPE" in packet:
        return None
    builder = expatbuilder.ExpatBuilderNS()
    # minidom concatenates a text that overflows this buffer in quadratic time.
    builder.getParser().buffer_size = len(packet) + 1
    try:
        document = builder.parseString(packet.rstrip(b"\0").decode())
    except ExpatError, ValueError:  # minidom raises ValueError for a space in a namespace URI.
        return None
    if _measure_depth(document) > MAX_DEPTH:
        return None
    return document if document.getElementsByTagNameNS(RDF_NAMESPACE, "RDF") else None


def _measure_depth(document: minidom.Document) -> int:
    depth = 0
    nodes: list[minidom.Node] = list(document.childNodes)
    while nodes:
        depth += 1
        nodes = [child for node in nodes for child in node.childNodes]
    return depth
