"""Updates the XMP properties that depend on an image's size and orientation."""

from collections.abc import Iterator
from xml.dom import minidom

import numpy as np

from dehazing.imaging.geometry import Size
from dehazing.io.photos import xmp
from dehazing.io.photos.orientation import (
    UPRIGHT,
    VALID_ORIENTATIONS,
    find_orientation,
    get_orientation_matrix,
)
from dehazing.io.photos.xmp_parsing import parse_packet

TIFF_NAMESPACE = "http://ns.adobe.com/tiff/1.0/"
EXIF_NAMESPACE = "http://ns.adobe.com/exif/1.0/"
PANORAMA_NAMESPACE = "http://ns.google.com/photos/1.0/panorama/"
DIMENSIONS_NAMESPACE = "http://ns.adobe.com/xap/1.0/sType/Dimensions#"
REGIONS_NAMESPACE = "http://www.metadataworkinggroup.com/schemas/regions/"
AREA_NAMESPACE = "http://ns.adobe.com/xmp/sType/Area#"
DJI_NAMESPACE = "http://www.dji.com/drone-dji/1.0/"
CALIBRATION_PROPERTIES = (
    "CalibratedFocalLength",
    "CalibratedOpticalCenterX",
    "CalibratedOpticalCenterY",
)
DEWARP_LENGTH_COUNT = 4  # fx, fy, cx and cy. The distortion coefficients after them have no unit.
# Each pair names the width and the height of the image itself.
SIZE_PROPERTIES = (
    (TIFF_NAMESPACE, "ImageWidth", "ImageLength"),
    (EXIF_NAMESPACE, "PixelXDimension", "PixelYDimension"),
)
# Photo Sphere's lengths in pixels. The first of each is the image's own width or height.
PANORAMA_X_PROPERTIES = (
    "CroppedAreaImageWidthPixels",
    "FullPanoWidthPixels",
    "CroppedAreaLeftPixels",
)
PANORAMA_Y_PROPERTIES = (
    "CroppedAreaImageHeightPixels",
    "FullPanoHeightPixels",
    "CroppedAreaTopPixels",
)


def set_xmp_size(packet: bytes, old_size: Size, new_size: Size) -> bytes:
    """Return `packet` for a scaled image. A packet that cannot be parsed is unchanged."""
    document = parse_packet(packet)
    if document is None:
        return packet
    original = xmp.serialize_document(document)
    set_size_properties(document, new_size)
    _scale_calibration(document, max(new_size) / max(old_size))
    updated = xmp.serialize_document(document)
    return packet if updated == original else updated


def set_size_properties(document: minidom.Document, size: Size) -> None:
    """Make the properties of `document` that state the image's size state `size`, in place."""
    for namespace, width_name, height_name in SIZE_PROPERTIES:
        set_property(document, namespace, width_name, size.width)
        set_property(document, namespace, height_name, size.height)
    set_dimensions(document, REGIONS_NAMESPACE, "AppliedToDimensions", size)
    _scale_panorama_lengths(document, PANORAMA_X_PROPERTIES, size.width)
    _scale_panorama_lengths(document, PANORAMA_Y_PROPERTIES, size.height)


def set_dimensions(document: minidom.Document, namespace: str, name: str, size: Size) -> None:
    """Replace the width and the height of a property of the type Dimensions, in place."""
    for dimensions in document.getElementsByTagNameNS(namespace, name):
        set_property(dimensions, DIMENSIONS_NAMESPACE, "w", size.width)
        set_property(dimensions, DIMENSIONS_NAMESPACE, "h", size.height)


def read_orientation(document: minidom.Document) -> int:
    """Return the EXIF orientation that `document` states, or UPRIGHT if it has no valid one."""
    value = _read_number(document, *xmp.ORIENTATION_PROPERTY)
    return int(value) if value is not None and value in VALID_ORIENTATIONS else UPRIGHT


def reorient_properties(document: minidom.Document, transform: np.ndarray) -> None:
    """Update the orientation and the regions of `document`, in place, for rearranged pixels.

    `transform` is the 3×3 matrix from old to new stored coordinates, both in [0, 1].
    """
    display_matrix = get_orientation_matrix(read_orientation(document)) @ np.linalg.inv(transform)
    set_property(document, *xmp.ORIENTATION_PROPERTY, find_orientation(display_matrix))
    for area in document.getElementsByTagNameNS(REGIONS_NAMESPACE, "Area"):
        _transform_area_vector(area, ("x", "y"), transform)
        _transform_area_vector(area, ("w", "h"), np.abs(transform) * [1, 1, 0])


def read_property(root: minidom.Document | minidom.Element, namespace: str, name: str) -> str:
    """Return the first value of a simple property below `root`, or "" if there is none."""
    values = (node.nodeValue or "" for node in _find_value_nodes(root, namespace, name))
    return next(values, "").strip()


def set_property(
    root: minidom.Document | minidom.Element, namespace: str, name: str, value: object
) -> None:
    """Replace the value of a simple property wherever it is below `root`. None is added."""
    for node in _find_value_nodes(root, namespace, name):
        node.nodeValue = str(value)


def _transform_area_vector(
    area: minidom.Element, names: tuple[str, str], matrix: np.ndarray
) -> None:
    x, y = (_read_number(area, AREA_NAMESPACE, name) for name in names)
    if x is None or y is None:
        return
    for name, value in zip(names, matrix[:2] @ [x, y, 1], strict=True):
        set_property(area, AREA_NAMESPACE, name, f"{value:g}")


def _scale_calibration(document: minidom.Document, scale: float) -> None:
    """Scale the lengths in pixels of DJI's camera calibration, which photogrammetry reads."""

    def scale_number(text: str) -> str:
        value = _parse_number(text)
        return text if value is None else f"{value * scale:f}"

    for name in CALIBRATION_PROPERTIES:
        text = read_property(document, DJI_NAMESPACE, name)
        set_property(document, DJI_NAMESPACE, name, scale_number(text))
    date, separator, text = read_property(document, DJI_NAMESPACE, "DewarpData").rpartition(";")
    fields = text.split(",")
    fields[:DEWARP_LENGTH_COUNT] = map(scale_number, fields[:DEWARP_LENGTH_COUNT])
    set_property(document, DJI_NAMESPACE, "DewarpData", date + separator + ",".join(fields))


def _scale_panorama_lengths(
    document: minidom.Document, names: tuple[str, ...], new_length: int
) -> None:
    old_length = _read_number(document, PANORAMA_NAMESPACE, names[0])
    if old_length is None or old_length < 1:
        return
    for name in names:
        value = _read_number(document, PANORAMA_NAMESPACE, name)
        if value is not None:
            set_property(document, PANORAMA_NAMESPACE, name, round(value / old_length * new_length))


def _read_number(
    root: minidom.Document | minidom.Element, namespace: str, name: str
) -> float | None:
    """Return the property's value, or None if it is absent or is not a finite number."""
    return _parse_number(read_property(root, namespace, name))


def _parse_number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if np.isfinite(value) else None


def _find_value_nodes(
    root: minidom.Document | minidom.Element, namespace: str, name: str
) -> Iterator[minidom.Attr | minidom.Text]:
    """Yield the attributes and the elements' texts that hold the property, in `root` or below."""
    elements = list(root.getElementsByTagName("*"))
    if isinstance(root, minidom.Element):
        elements.append(root)
    for element in elements:
        if attribute := element.getAttributeNodeNS(namespace, name):
            yield attribute
        is_property = (element.namespaceURI, element.localName) == (namespace, name)
        if is_property and len(element.childNodes) == 1:
            (child,) = element.childNodes
            if isinstance(child, minidom.Text):
                yield child
