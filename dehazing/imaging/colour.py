"""Colour spaces: transfer functions, primaries, and conversion to and from sRGB."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

# An elementwise function on float arrays of any shape.
type Curve = Callable[[np.ndarray], np.ndarray]

# Codes of transfer characteristics in ITU-T H.273 (CICP).
GAMMA_22 = 4
GAMMA_28 = 5
LINEAR = 8
SRGB_CURVE = 13
PQ = 16
HLG = 18
HDR_TRANSFERS = {PQ: "PQ", HLG: "HLG"}

# Codes of colour primaries in ITU-T H.273.
BT709 = 1
BT601_625_LINES = 5
BT601_525_LINES = 6
BT2020 = 9
DCI_P3 = 11
DISPLAY_P3 = 12

# White points, as CIE xy.
D65 = (0.3127, 0.3290)
DCI_WHITE = (0.314, 0.351)
# The CIE xy of red, green, blue and white.
CHROMATICITIES = {
    BT709: ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06), D65),
    BT601_625_LINES: ((0.64, 0.33), (0.29, 0.60), (0.15, 0.06), D65),
    BT601_525_LINES: ((0.63, 0.34), (0.31, 0.595), (0.155, 0.07), D65),
    BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046), D65),
    DCI_P3: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06), DCI_WHITE),
    DISPLAY_P3: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06), D65),
}
D50_XYZ = np.array([0.9642, 1.0, 0.8249])
# From XYZ to the cone responses in which the white point is adapted.
BRADFORD_MATRIX = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)

# The sRGB transfer function (IEC 61966-2-1): a linear segment near black, then a power law.
SRGB_EXPONENT = 2.4
SRGB_LINEAR_SLOPE = 12.92
SRGB_SCALE = 1.055
SRGB_OFFSET = 0.055
SRGB_SIGNAL_THRESHOLD = 0.04045
SRGB_LIGHT_THRESHOLD = 0.0031308

# The constants of ITU-R BT.2100, under its names.
PQ_M1 = 2610 / 16384
PQ_M2 = 2523 / 32
PQ_C1 = 107 / 128
PQ_C2 = 2413 / 128
PQ_C3 = 2392 / 128
HLG_A = 0.17883277
HLG_B = 0.28466892
HLG_C = 0.55991073
HLG_GAMMA = 1.2  # The system gamma of a 1,000-nit display.
DIFFUSE_WHITE_NITS = 203  # From ITU-R BT.2408.
PQ_PEAK = 10_000 / DIFFUSE_WHITE_NITS  # In multiples of diffuse white.
HLG_PEAK = 1000 / DIFFUSE_WHITE_NITS  # In multiples of diffuse white.

# A colour space within both tolerances is treated as sRGB.
SRGB_CURVE_TOLERANCE = 1.5 / 255  # In sRGB signal values.
SRGB_MATRIX_TOLERANCE = 0.01  # Per matrix element.


class Transfer(NamedTuple):
    """A transfer function and its inverse.

    Attributes:
        decode: Maps signal values in [0, 1] to linear light, in which diffuse white is 1.
        encode: Maps linear light to signal values.
    """

    decode: Curve
    encode: Curve


def _decode_srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(
        signal <= SRGB_SIGNAL_THRESHOLD,
        signal / SRGB_LINEAR_SLOPE,
        (np.abs(signal + SRGB_OFFSET) / SRGB_SCALE) ** SRGB_EXPONENT,
    )


def _encode_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(
        light <= SRGB_LIGHT_THRESHOLD,
        SRGB_LINEAR_SLOPE * light,
        SRGB_SCALE * np.abs(light) ** (1 / SRGB_EXPONENT) - SRGB_OFFSET,
    )


def _decode_pq(signal: np.ndarray) -> np.ndarray:
    power = np.clip(signal, 0, 1, dtype=np.float64) ** (1 / PQ_M2)
    return PQ_PEAK * (np.maximum(power - PQ_C1, 0) / (PQ_C2 - PQ_C3 * power)) ** (1 / PQ_M1)


def _encode_pq(light: np.ndarray) -> np.ndarray:
    power = np.clip(light / PQ_PEAK, 0, 1, dtype=np.float64) ** PQ_M1
    return ((PQ_C1 + PQ_C2 * power) / (1 + PQ_C3 * power)) ** PQ_M2


def _decode_hlg(signal: np.ndarray) -> np.ndarray:
    scene_light = np.where(
        signal <= 0.5, signal * signal / 3, (np.exp((signal - HLG_C) / HLG_A) + HLG_B) / 12
    )
    return HLG_PEAK * scene_light**HLG_GAMMA


def _encode_hlg(light: np.ndarray) -> np.ndarray:
    scene_light = np.clip(light / HLG_PEAK, 0, 1) ** (1 / HLG_GAMMA)
    logarithmic_segment = HLG_A * np.log(np.maximum(12 * scene_light, 1) - HLG_B) + HLG_C
    return np.where(scene_light <= 1 / 12, np.sqrt(3 * scene_light), logarithmic_segment)


def make_gamma_transfer(exponent: float) -> Transfer:
    """Return the transfer function light = signal ** `exponent`, mirrored for negative values."""
    return Transfer(_make_power_curve(exponent), _make_power_curve(1 / exponent))


def _make_power_curve(exponent: float) -> Curve:
    return lambda values: np.copysign(np.abs(values) ** exponent, values)


TRANSFERS = {
    GAMMA_22: make_gamma_transfer(2.2),
    GAMMA_28: make_gamma_transfer(2.8),
    LINEAR: Transfer(np.asarray, np.asarray),
    SRGB_CURVE: Transfer(_decode_srgb, _encode_srgb),
    PQ: Transfer(_decode_pq, _encode_pq),
    HLG: Transfer(_decode_hlg, _encode_hlg),
}


def compute_xyz_matrix(chromaticities: npt.ArrayLike) -> np.ndarray:
    """Return the 3×3 float64 matrix from linear RGB to XYZ, adapted to D50 as in ICC profiles.

    Args:
        chromaticities: The 4×2 CIE xy coordinates of red, green, blue and white.
    """
    x, y = np.transpose(np.asarray(chromaticities, float))
    xyz = np.array([x, y, 1 - x - y])
    primaries = xyz[:, :3]
    white = xyz[:, 3] / y[3]
    rgb_to_xyz = primaries * np.linalg.solve(primaries, white)
    cone_gains = np.diag(BRADFORD_MATRIX @ D50_XYZ / (BRADFORD_MATRIX @ white))
    adaptation = np.linalg.solve(BRADFORD_MATRIX, cone_gains @ BRADFORD_MATRIX)
    return adaptation @ rgb_to_xyz


SRGB_TO_XYZ = compute_xyz_matrix(CHROMATICITIES[BT709])


class ColourSpace(NamedTuple):
    """An RGB colour space.

    Attributes:
        transfer: Converts between signal values and linear light.
        to_srgb: The 3×3 matrix from linear RGB to linear sRGB.
        hdr: Whether the space represents light above diffuse white.
    """

    transfer: Transfer
    to_srgb: np.ndarray
    hdr: bool = False

    @classmethod
    def from_chromaticities(
        cls, transfer: Transfer, chromaticities: npt.ArrayLike, hdr: bool = False
    ) -> ColourSpace:
        """Create a space from the 4×2 CIE xy `chromaticities` of red, green, blue and white."""
        return cls(transfer, np.linalg.solve(SRGB_TO_XYZ, compute_xyz_matrix(chromaticities)), hdr)

    @classmethod
    def from_cicp(cls, primaries: int, transfer: int) -> ColourSpace:
        """Create a space from H.273 codes.

        Other codes than those in CHROMATICITIES and TRANSFERS fall back to sRGB's. That includes
        the BT.709 transfer function, which image viewers also display as sRGB.
        """
        transfer_function = TRANSFERS.get(transfer, TRANSFERS[SRGB_CURVE])
        chromaticities = CHROMATICITIES.get(primaries, CHROMATICITIES[BT709])
        return cls.from_chromaticities(transfer_function, chromaticities, transfer in HDR_TRANSFERS)

    def to_display(self, values: np.ndarray) -> np.ndarray:
        """Convert …×3 float signal `values` in [0, 1] to …×3 float64 sRGB, without clipping."""
        return _encode_srgb(self.transfer.decode(values) @ self.to_srgb.T)

    def from_display(self, srgb: np.ndarray) -> np.ndarray:
        """Convert …×3 float `srgb`, which may exceed [0, 1], to …×3 float64 signal values."""
        return self.transfer.encode(_decode_srgb(srgb) @ np.linalg.inv(self.to_srgb).T)

    def compute_curve_difference(self) -> float:
        """Return the largest difference between a grey's signal value here and in sRGB."""
        grey_levels = np.linspace(0, 1, 256)
        srgb_levels = _encode_srgb(self.transfer.decode(grey_levels))
        return float(np.abs(srgb_levels - grey_levels).max())

    def is_srgb(self) -> bool:
        """Return True if the space is SDR, and its matrix and curve are sRGB's within tolerance."""
        if self is SRGB:
            return True
        return (
            not self.hdr
            and np.allclose(self.to_srgb, np.eye(3), atol=SRGB_MATRIX_TOLERANCE)
            and self.compute_curve_difference() < SRGB_CURVE_TOLERANCE
        )


SRGB = ColourSpace.from_cicp(BT709, SRGB_CURVE)
NAMED_SPACES = {
    "srgb": SRGB,
    "linear": ColourSpace.from_cicp(BT709, LINEAR)._replace(hdr=True),
    "pq": ColourSpace.from_cicp(BT2020, PQ),
    "hlg": ColourSpace.from_cicp(BT2020, HLG),
}
