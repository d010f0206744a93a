"""Converts between ICC profiles and colour spaces."""

import functools
import re
import struct

import numpy as np
import pyvips

from dehazing.imaging.colour import (
    D50_XYZ,
    HDR_TRANSFERS,
    SRGB_TO_XYZ,
    ColourSpace,
    Curve,
    Transfer,
)

HEADER_BYTES = 128
TAG_COUNT_BYTES = 4
TAG_ENTRY_BYTES = 12
TAG_ALIGNMENT_BYTES = 4
DATA_COLOUR_SPACE_FIELD = slice(16, 20)  # In the header.
GREY_SIGNATURE = b"GRAY"
RGB_SIGNATURE = b"RGB "
VERSION_2_4 = b"\x02\x40"
CICP_TAG_PATTERN = re.compile(rb"cicp\0\0\0\0(?P<primaries>.)(?P<transfer>.)", re.DOTALL)
FIXED_POINT_SCALE = 65536  # Of s15Fixed16Number.
UINT16_MAX = 65535
CURVE_POINT_COUNT = 1024  # In the profiles that are written.
# A description's terminating null, and its empty Unicode and ScriptCode versions.
DESCRIPTION_PADDING_BYTES = 79

GREY_LEVELS = np.linspace(0, 1, 256)  # The signal values at which a profile is measured.
MIN_CURVE_SLOPE = 1e-6  # Keeps a measured curve invertible where the profile is flat.
MIN_DETERMINANT = 1e-3  # A matrix below this has degenerate primaries.
EXTRAPOLATION_INTERVALS = 8  # The last intervals of a curve, which give its slope above white.
EXTRAPOLATION_DISTANCE = 1e9  # Signal units.


@functools.lru_cache
def read_profile(profile: bytes) -> ColourSpace | None:
    """Measure a grey or RGB `profile` with Little CMS. Return None for any other or invalid one.

    Image viewers also ignore such profiles.
    """
    signature = profile[DATA_COLOUR_SPACE_FIELD]
    if signature not in (GREY_SIGNATURE, RGB_SIGNATURE):
        return None
    is_grey = signature == GREY_SIGNATURE
    light = _measure_patches(profile, is_grey)
    if light is None:
        return None
    transfer = _fit_transfer(light[: len(GREY_LEVELS)])
    if is_grey:
        return ColourSpace(transfer, np.eye(3))
    primaries = light[len(GREY_LEVELS) :]
    with np.errstate(divide="ignore", invalid="ignore"):  # A damaged profile's sums may be 0.
        matrix = primaries.T / primaries.sum(axis=0)[:, None]  # White maps to white.
    if not np.isfinite(matrix).all() or abs(np.linalg.det(matrix)) < MIN_DETERMINANT:
        return None
    return ColourSpace(transfer, matrix)


def matches_channels(profile: bytes, is_grey: bool) -> bool:
    """Return True if `profile` is valid, and is for grey if `is_grey` or else for RGB."""
    expected_signature = GREY_SIGNATURE if is_grey else RGB_SIGNATURE
    if profile[DATA_COLOUR_SPACE_FIELD] != expected_signature:
        return False
    return read_profile(profile) is not None


def find_hdr_cicp(profile: bytes) -> tuple[int, int] | None:
    """Return the H.273 primaries and transfer codes if `profile` declares PQ or HLG."""
    tag = CICP_TAG_PATTERN.search(profile)
    if tag is None or ord(tag["transfer"]) not in HDR_TRANSFERS:
        return None
    return ord(tag["primaries"]), ord(tag["transfer"])


def write_profile(space: ColourSpace, description: str, is_grey: bool = False) -> bytes:
    """Return a version 2 display profile for the SDR `space`, with an ASCII `description`."""
    tags = _make_tags(space, description, is_grey)
    data_offset = HEADER_BYTES + TAG_COUNT_BYTES + TAG_ENTRY_BYTES * len(tags)
    tag_table = len(tags).to_bytes(TAG_COUNT_BYTES)
    tag_data = b""
    for signature, value in tags.items():
        tag_table += struct.pack(">4sII", signature, data_offset + len(tag_data), len(value))
        tag_data += value + bytes(-len(value) % TAG_ALIGNMENT_BYTES)
    return _make_header(data_offset + len(tag_data), is_grey) + tag_table + tag_data


def _measure_patches(profile: bytes, is_grey: bool) -> np.ndarray | None:
    """Return N×3 linear sRGB for GREY_LEVELS and any primaries, or None if Little CMS fails."""
    if is_grey:
        patches = GREY_LEVELS[:, None]
    else:
        patches = np.vstack([np.outer(GREY_LEVELS, [1, 1, 1]), np.eye(3)])
    image = pyvips.Image.new_from_array(np.rint(UINT16_MAX * patches[None]).astype(np.uint16))
    image = image.copy(interpretation="grey16" if is_grey else "rgb16")
    image.set_type(pyvips.GValue.blob_type, "icc-profile-data", profile)
    try:
        return image.icc_import(embedded=True, pcs="xyz").colourspace("scrgb").numpy()[0]
    except pyvips.Error:
        return None


def _fit_transfer(grey_light: np.ndarray) -> Transfer:
    """Return a strictly increasing transfer function, given the N×3 linear sRGB of GREY_LEVELS."""
    luminance = grey_light.astype(float) @ SRGB_TO_XYZ[1]
    luminance = np.maximum.accumulate(luminance - luminance[0]) + MIN_CURVE_SLOPE * GREY_LEVELS
    luminance /= luminance[-1]
    return Transfer(
        decode=_make_piecewise_linear_curve(GREY_LEVELS, luminance),
        encode=_make_piecewise_linear_curve(luminance, GREY_LEVELS),
    )


def _make_piecewise_linear_curve(x: np.ndarray, y: np.ndarray) -> Curve:
    """Interpolate points from (0, 0) to (1, 1), and extrapolate for floats outside that range."""
    index = -1 - EXTRAPOLATION_INTERVALS
    final_slope = (y[-1] - y[index]) / (x[-1] - x[index])
    extended_x = np.r_[-EXTRAPOLATION_DISTANCE, x, 1 + EXTRAPOLATION_DISTANCE]
    extended_y = np.r_[-EXTRAPOLATION_DISTANCE, y, 1 + EXTRAPOLATION_DISTANCE * final_slope]
    return lambda values: np.interp(values, extended_x, extended_y)


def _make_tags(space: ColourSpace, description: str, is_grey: bool) -> dict[bytes, bytes]:
    """Return the encoded value of each tag, by signature."""
    points = np.rint(UINT16_MAX * space.transfer.decode(np.linspace(0, 1, CURVE_POINT_COUNT)))
    curve = struct.pack(">4s4xI", b"curv", CURVE_POINT_COUNT) + points.astype(">u2").tobytes()
    description_header = struct.pack(">4s4xI", b"desc", len(description) + 1)
    tags = {
        b"desc": description_header + description.encode() + bytes(DESCRIPTION_PADDING_BYTES),
        b"cprt": b"text\0\0\0\0No copyright\0",
        b"wtpt": _make_xyz_value(D50_XYZ),
    }
    if is_grey:
        tags[b"kTRC"] = curve
    else:
        rgb_to_xyz = SRGB_TO_XYZ @ space.to_srgb
        for channel, xyz in zip((b"r", b"g", b"b"), rgb_to_xyz.T, strict=True):
            tags[channel + b"XYZ"] = _make_xyz_value(xyz)
            tags[channel + b"TRC"] = curve
    return tags


def _make_header(profile_bytes: int, is_grey: bool) -> bytes:
    header = struct.pack(
        ">I4x4s4s4s4s12x4s28x12s",
        profile_bytes,
        VERSION_2_4,
        b"mntr",  # The device class: a display.
        GREY_SIGNATURE if is_grey else RGB_SIGNATURE,
        b"XYZ ",  # The profile connection space.
        b"acsp",  # The file signature.
        _encode_fixed_point(D50_XYZ),  # The illuminant.
    )
    return header.ljust(HEADER_BYTES, b"\0")


def _make_xyz_value(xyz: np.ndarray) -> bytes:
    return b"XYZ \0\0\0\0" + _encode_fixed_point(xyz)


def _encode_fixed_point(values: np.ndarray) -> bytes:
    return np.rint(FIXED_POINT_SCALE * values).astype(">i4").tobytes()
