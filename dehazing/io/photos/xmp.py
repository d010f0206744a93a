"""Cleans, merges and splits XMP packets."""

import re
from collections.abc import Callable, Iterable, Iterator
from xml.dom import XMLNS_NAMESPACE, minidom

from dehazing.io.photos.xmp_parsing import (
    MAX_NODE_COUNT,
    RDF_NAMESPACE,
    count_nodes,
    parse_packet,
    to_utf8,
)

ADOBE_GAIN_MAP_NAMESPACE = "http://ns.adobe.com/hdr-gain-map/"
APPLE_GAIN_MAP_NAMESPACE = "http://ns.apple.com/HDRGainMap/"
APPLE_PIXEL_DATA_NAMESPACE = "http://ns.apple.com/pixeldatainfo/"
GAIN_MAP_NAMESPACES = (ADOBE_GAIN_MAP_NAMESPACE, APPLE_GAIN_MAP_NAMESPACE)
# Stale properties contain previews of the source, or refer to data that is appended to it.
STALE_NAMESPACES = (
    *GAIN_MAP_NAMESPACES,
    "http://ns.google.com/photos/1.0/container/",
    "http://ns.google.com/photos/1.0/image/",
    "http://ns.google.com/photos/1.0/depthmap/",
    "http://ns.google.com/photos/dd/",
)
STALE_NAME_PREFIXES = ("Thumbnails", "HasExtendedXMP", "MotionPhoto", "MicroVideo")
ORIENTATION_PROPERTY = ("http://ns.adobe.com/tiff/1.0/", "Orientation")
ORIENTATION_VALUE_PATTERN = re.compile(rb"""(tiff:Orientation(?:=["']|>))\d""")
MAX_DECLARATION_BYTES = 10**6  # Merging copies namespace declarations to every description.

# RDF/XML stores a property as an attribute or a child of an rdf:Description.
type Property = minidom.Attr | minidom.Element


def clean_xmp(packet: bytes) -> bytes:
    """Return `packet` without previews, orientation, or references to appended data.

    The result is UTF-8. A packet that is malformed or too complex to parse is otherwise unchanged,
    except that its orientation is reset.
    """
    packet = to_utf8(packet)
    document = parse_packet(packet)
    if document is None:
        return ORIENTATION_VALUE_PATTERN.sub(rb"\g<1>1", packet)
    if not _remove_properties(document, _is_stale):
        return packet
    # Some readers detect a gain map by its namespace alone, so the declaration is removed too.
    for element in document.getElementsByTagName("*"):
        for name, value in element.attributes.items():
            if name.startswith("xmlns:") and value.startswith(STALE_NAMESPACES):
                element.removeAttribute(name)
    return serialize_document(document)


def extract_gain_map_xmp(packet: bytes) -> bytes:
    """Return a gain map's `packet` without the unrelated properties that editors copy to it."""
    document = parse_packet(packet)
    if document is None or not _remove_properties(document, _is_unrelated_to_gain_map):
        return packet
    return serialize_document(document)


def make_packet(description: str) -> bytes:
    """Return a packet that contains `description`, the XML of an rdf:Description element."""
    rdf = f'<rdf:RDF xmlns:rdf="{RDF_NAMESPACE}">{description}</rdf:RDF>'
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{rdf}</x:xmpmeta>'.encode()


def merge_packets(packets: Iterable[bytes]) -> tuple[bytes, int]:
    """Return one packet with the properties of all `packets`, and the number that were omitted.

    Packets that cannot be parsed within the limits are omitted. If none can, the first is returned.
    """
    packets = [to_utf8(packet) for packet in packets if packet]
    if len(packets) < 2:
        return b"".join(packets), 0
    documents = _parse_within_node_limit(packets)
    if not documents:
        return packets[0], len(packets) - 1

    merged_document, *other_documents = documents
    merged_root = _get_rdf_root(merged_document)
    omitted_count = len(packets) - len(documents)
    total_declaration_bytes = 0
    for document in other_documents:
        descriptions = _list_descriptions(document)
        declarations = _get_inherited_declarations(document)
        bytes_per_copy = sum(len(name) + len(uri) for name, uri in declarations.items())
        declaration_bytes = len(descriptions) * bytes_per_copy
        if total_declaration_bytes + declaration_bytes > MAX_DECLARATION_BYTES:
            omitted_count += 1
            continue
        total_declaration_bytes += declaration_bytes
        for description in descriptions:
            copy = merged_document.importNode(description, deep=True)
            merged_root.appendChild(copy)
            for name, uri in declarations.items():
                if not copy.hasAttribute(name):
                    copy.setAttribute(name, uri)
    return serialize_document(merged_document), omitted_count


def split_packet(packet: bytes, max_bytes: int) -> tuple[bytes, bytes]:
    """Return a standard packet of at most `max_bytes`, and an extension with the rest.

    The largest properties move to the extension first. If `packet` cannot be parsed or reduced
    enough, the standard packet is empty and the extension is all of `packet`.
    """
    standard = parse_packet(packet)
    extension = parse_packet(packet)
    if standard is None or extension is None:
        return b"", packet
    excess_bytes = len(serialize_document(standard)) - max_bytes
    pairs = list(zip(_iterate_properties(standard), _iterate_properties(extension), strict=True))
    pairs.sort(key=lambda pair: _count_bytes(pair[0]), reverse=True)
    removed_properties = []
    for standard_property, extension_property in pairs:
        if excess_bytes > 0:
            excess_bytes -= _count_bytes(standard_property)
            removed_properties.append(standard_property)
        else:
            removed_properties.append(extension_property)
    if excess_bytes > 0:
        return b"", packet
    _detach_properties(removed_properties)
    return serialize_document(standard), serialize_document(extension)


def _parse_within_node_limit(packets: list[bytes]) -> list[minidom.Document]:
    """Parse `packets`, skipping malformed ones and any that take the total over MAX_NODE_COUNT."""
    documents = []
    total_node_count = 0
    for packet in packets:
        node_count = count_nodes(packet)
        if total_node_count + node_count > MAX_NODE_COUNT:
            continue
        total_node_count += node_count
        document = parse_packet(packet)
        if document is not None:
            documents.append(document)
    return documents


def serialize_document(document: minidom.Document) -> bytes:
    """Return UTF-8 without an XML declaration, which `document.toxml` would add."""
    return "".join(node.toxml() for node in document.childNodes).encode()


def _get_rdf_root(document: minidom.Document) -> minidom.Element:
    return document.getElementsByTagNameNS(RDF_NAMESPACE, "RDF")[0]


def _list_child_elements(parent: minidom.Document | minidom.Element) -> list[minidom.Element]:
    return [node for node in parent.childNodes if isinstance(node, minidom.Element)]


def _list_descriptions(document: minidom.Document) -> list[minidom.Element]:
    return _list_child_elements(_get_rdf_root(document))


def _get_inherited_declarations(document: minidom.Document) -> dict[str, str]:
    """Return the xmlns attributes that are in scope for the document's descriptions."""
    ancestors = (*_list_child_elements(document), _get_rdf_root(document))
    return {
        name: uri
        for ancestor in ancestors
        for name, uri in ancestor.attributes.items()
        if name.startswith("xmlns:")
    }


def _iterate_properties(document: minidom.Document) -> Iterator[Property]:
    for description in _list_descriptions(document):
        nodes: list[Property] = [*description.attributes.values()]
        nodes += _list_child_elements(description)
        for node in nodes:
            if node.namespaceURI not in (None, RDF_NAMESPACE, XMLNS_NAMESPACE):
                yield node


def _count_bytes(node: Property) -> int:
    text = node.value if isinstance(node, minidom.Attr) else node.toxml()
    return len(text.encode())


def _remove_properties(document: minidom.Document, predicate: Callable[[Property], bool]) -> bool:
    """Remove the properties that satisfy `predicate`, and return True if there were any."""
    matches = [node for node in _iterate_properties(document) if predicate(node)]
    _detach_properties(matches)
    return bool(matches)


def _detach_properties(properties: list[Property]) -> None:
    """Remove `properties` from their parents in linear time. `removeChild` would be quadratic."""
    elements = {node for node in properties if isinstance(node, minidom.Element)}
    for parent in {element.parentNode for element in elements}:
        if isinstance(parent, minidom.Element):
            parent.childNodes[:] = [child for child in parent.childNodes if child not in elements]
    for node in properties:
        if isinstance(node, minidom.Attr) and node.ownerElement is not None:
            node.ownerElement.removeAttributeNode(node)


def _is_stale(node: Property) -> bool:
    namespace = node.namespaceURI or ""
    name = node.localName or ""
    return (
        namespace.startswith(STALE_NAMESPACES)
        or name.startswith(STALE_NAME_PREFIXES)
        or (namespace, name) == ORIENTATION_PROPERTY
    )


def _is_unrelated_to_gain_map(node: Property) -> bool:
    namespace = node.namespaceURI or ""
    return not namespace.startswith((*GAIN_MAP_NAMESPACES, APPLE_PIXEL_DATA_NAMESPACE))
