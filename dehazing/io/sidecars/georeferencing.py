"""Converts world files and GDAL's .aux.xml files for an image that was resized or rotated.

Each `transform` is the 3×3 matrix from the input's pixel coordinates to the output's, as
`PixelLayout.compute_transform_to` returns it.
"""

from xml.etree import ElementTree

import numpy as np

from dehazing.errors import DehazingError

WORLD_FILE_VALUE_COUNT = 6
# A world file locates the centres of pixels, and GDAL's geotransform their corners.
CENTRE_TO_CORNER = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
GEOTRANSFORM_COLUMNS = [2, 0, 1]  # It lists the offset before the two coefficients.
# The RPC model's offset and scale for the columns, and those for the rows.
RPC_KEYS = (("SAMP_OFF", "SAMP_SCALE"), ("LINE_OFF", "LINE_SCALE"))


def convert_world_file(content: bytes, transform: np.ndarray) -> bytes:
    """Return the world file that puts the output where `content` puts the input.

    `transform` is a 3×3 affine matrix on pixel coordinates.
    """
    if _is_identity(transform):
        return content
    # GDAL accepts decimal commas, which programs write under some locales.
    fields = content.decode("utf-8-sig", "replace").replace(",", ".").split()
    to_world = _parse_numbers(fields, WORLD_FILE_VALUE_COUNT).reshape(3, 2).T
    centre_transform = np.linalg.inv(CENTRE_TO_CORNER) @ transform @ CENTRE_TO_CORNER
    values = (to_world @ np.linalg.inv(centre_transform)).T.ravel()
    return "".join(f"{_format_number(value)}\n" for value in values).encode()


def convert_pam(content: bytes, transform: np.ndarray) -> bytes:
    """Return the .aux.xml `content` for the output, without the hazy pixels' statistics.

    `transform` is as for `convert_world_file`.
    """
    try:
        dataset = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DehazingError(f"it is not valid XML ({error})") from error
    for parent in list(dataset.iter()):
        parent[:] = [child for child in parent if not _describes_pixel_values(child)]
    if not _is_identity(transform):
        _transform_pam(dataset, transform)
    return ElementTree.tostring(dataset, "utf-8") + b"\n"


def _describes_pixel_values(element: ElementTree.Element) -> bool:
    return element.tag == "Histograms" or element.get("key", "").startswith("STATISTICS_")


def _transform_pam(dataset: ElementTree.Element, transform: np.ndarray) -> None:
    if dataset.find(".//GeodataXform") is not None:
        raise DehazingError("Esri's GeodataXform cannot be resized or rotated")
    for element in dataset.iter("GeoTransform"):
        to_world = np.empty((2, 3))
        values = _parse_numbers((element.text or "").split(","), to_world.size)
        to_world[:, GEOTRANSFORM_COLUMNS] = values.reshape(2, 3)
        values = (to_world @ np.linalg.inv(transform))[:, GEOTRANSFORM_COLUMNS].ravel()
        element.text = ", ".join(map(_format_number, values))
    for point in dataset.iter("GCP"):
        position = _parse_numbers([point.get("Pixel", ""), point.get("Line", "")], 2)
        column, row, _ = transform @ [*position, 1]
        point.attrib.update(Pixel=_format_number(column), Line=_format_number(row))
    for rpc in dataset.findall("Metadata[@domain='RPC']"):
        _scale_rpc(rpc, transform)


def _scale_rpc(rpc: ElementTree.Element, transform: np.ndarray) -> None:
    scales = np.diag(transform)[:2]
    if not np.allclose(transform, np.diag([*scales, 1])):
        raise DehazingError("its RPCs cannot be rotated")
    for (offset_key, scale_key), scale in zip(RPC_KEYS, scales, strict=True):
        for key, centre_offset in ((offset_key, 0.5), (scale_key, 0)):
            for item in rpc.findall(f"MDI[@key='{key}']"):
                (value,) = _parse_numbers((item.text or "").split()[:1], 1)  # A unit may follow.
                item.text = _format_number((value + centre_offset) * scale - centre_offset)


def _is_identity(transform: np.ndarray) -> bool:
    return np.allclose(transform, np.eye(3), rtol=0, atol=1e-12)


def _parse_numbers(fields: list[str], expected_count: int) -> np.ndarray:
    try:
        values = np.array([float(field) for field in fields])
    except ValueError as error:
        raise DehazingError(f"it has a value that is not a number ({error})") from error
    if len(values) != expected_count:
        raise DehazingError(f"it has {len(values)} values where {expected_count} are expected")
    return values


def _format_number(value: float) -> str:
    """Return the decimal notation with 15 significant digits, since not all readers parse 1e-5."""
    return np.format_float_positional(value + 0.0, 15, fractional=False, trim="0")  # -0 becomes 0.
