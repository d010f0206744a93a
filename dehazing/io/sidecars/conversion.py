"""Converts a sidecar's content, so that it describes the output instead of the input."""

import mimetypes
from pathlib import Path
from xml.dom import minidom

import numpy as np

from dehazing.imaging.geometry import Size
from dehazing.io.photos import xmp, xmp_geometry
from dehazing.io.photos.layout import PixelLayout, read_layout
from dehazing.io.photos.reading import detect_format
from dehazing.io.photos.xmp_parsing import parse_packet, to_utf8
from dehazing.io.sidecars.georeferencing import convert_pam, convert_world_file
from dehazing.io.sidecars.names import Sidecar, SidecarType

DUBLIN_CORE_NAMESPACE = "http://purl.org/dc/elements/1.1/"
PHOTOSHOP_NAMESPACE = "http://ns.adobe.com/photoshop/1.0/"
CAMERA_RAW_NAMESPACE = "http://ns.adobe.com/camera-raw-settings/1.0/"
MEDIA_MANAGEMENT_NAMESPACE = "http://ns.adobe.com/xap/1.0/mm/"
DYNAMIC_MEDIA_NAMESPACE = "http://ns.adobe.com/xmp/1.0/DynamicMedia/"
# Their orientation is applied by the decoder, and so is known only from the sidecar.
DECODER_ORIENTED_FORMATS = ("raw", "heic", "avif", "jxl")
UNIT_SIZE = Size(1, 1)


def convert_sidecar(sidecar: Sidecar, source: Path, target: Path, is_video: bool) -> bytes | None:
    """Return the content of `sidecar` for the existing output `target` of the input `source`.

    The result is None if the sidecar declares that it belongs to another file with the same stem.

    Raises:
        DehazingError: The sidecar or the output is malformed.
    """
    content = sidecar.source.read_bytes()
    match sidecar.sidecar_type:
        case SidecarType.XMP:
            return _convert_xmp(content, source, target, is_video)
        case SidecarType.WORLD_FILE:
            return convert_world_file(content, _compute_transform(source, target))
        case SidecarType.PAM:
            return convert_pam(content, _compute_transform(source, target))
    return content


def _compute_transform(source: Path, target: Path) -> np.ndarray:
    return read_layout(source).compute_transform_to(read_layout(target))


def _convert_xmp(content: bytes, source: Path, target: Path, is_video: bool) -> bytes | None:
    """Return `content` itself if it is true of `target` too, or cannot be parsed."""
    document = parse_packet(to_utf8(content))
    if document is None:
        return content
    extension = xmp_geometry.read_property(document, PHOTOSHOP_NAMESPACE, "SidecarForExtension")
    if extension and extension.lower() != source.suffix.removeprefix(".").lower():
        return None
    original = xmp.serialize_document(document)
    _set_file_properties(document, source, target)
    if is_video:
        _set_frame_size(document, target)
    else:
        _set_photo_geometry(document, source, target)
    converted = xmp.serialize_document(document)
    return content if converted == original else converted + b"\n"


def _set_file_properties(document: minidom.Document, source: Path, target: Path) -> None:
    """Update the properties by which programs associate a sidecar with its file."""
    if target.name != source.name:
        xmp_geometry.set_property(document, CAMERA_RAW_NAMESPACE, "RawFileName", target.name)
        xmp_geometry.set_property(document, MEDIA_MANAGEMENT_NAMESPACE, "DerivedFrom", target.name)
    if target.suffix.lower() != source.suffix.lower():
        extension = target.suffix.removeprefix(".").upper()
        xmp_geometry.set_property(document, PHOTOSHOP_NAMESPACE, "SidecarForExtension", extension)
        media_type = mimetypes.guess_file_type(target)[0] or "application/octet-stream"
        xmp_geometry.set_property(document, DUBLIN_CORE_NAMESPACE, "format", media_type)


def _set_photo_geometry(document: minidom.Document, source: Path, target: Path) -> None:
    target_layout = read_layout(target)
    if detect_format(source) in DECODER_ORIENTED_FORMATS:
        source_orientation = xmp_geometry.read_orientation(document)
    else:
        source_orientation = read_layout(source).orientation
    if source_orientation != target_layout.orientation:
        source_square = PixelLayout(UNIT_SIZE, source_orientation)
        transform = source_square.compute_transform_to(target_layout._replace(size=UNIT_SIZE))
        xmp_geometry.reorient_properties(document, transform)
    xmp_geometry.set_size_properties(document, target_layout.size)


def _set_frame_size(document: minidom.Document, target: Path) -> None:
    from dehazing.io.video import containers  # Slow to import, and photos do not need it.

    with containers.open_input(target) as reader:
        stream = reader.streams.video[0]
        size = Size(stream.width, stream.height)
    xmp_geometry.set_dimensions(document, DYNAMIC_MEDIA_NAMESPACE, "videoFrameSize", size)
