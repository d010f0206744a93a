"""The steps from which the web UI makes a mask. They do not depend on the photo's resolution.

A mask is stored as these steps and not as pixels, so that it is small and each step can be undone.
Points are (x, y) in fractions of the photo's width and height. An operation that `erases` removes
the effect where it applies; any other adds the effect there.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from dehazing.errors import DehazingError

# A drag may leave the photo. painting.js limits its points to the same range.
MIN_COORDINATE = -1
MAX_COORDINATE = 2

type Point = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class BrushStroke:
    """A line through `points`, with round ends.

    Its `radius` is a fraction of the photo's longer side, and it fades over the outer `softness`
    of that radius, from 0 to 1.
    """

    erases: bool
    points: tuple[Point, ...]
    radius: float
    softness: float


@dataclasses.dataclass(frozen=True)
class Gradient:
    """It applies fully up to the line through `start`, and fades to nothing at `end`."""

    erases: bool
    start: Point
    end: Point


@dataclasses.dataclass(frozen=True)
class DepthRange:
    """The depths from `near` to `far`, where 0 is the highest transmission and 1 the lowest."""

    erases: bool
    near: float
    far: float


@dataclasses.dataclass(frozen=True)
class Inversion:
    """Swaps the parts with and without the effect."""


type MaskOperation = BrushStroke | Gradient | DepthRange | Inversion


def parse_operations(values: object) -> tuple[MaskOperation, ...]:
    """Parse the JSON list that the browser sends, or raise DehazingError."""
    if not isinstance(values, list):
        raise DehazingError("mask must be a list of operations")
    try:
        return tuple(map(_parse_operation, values))
    except (KeyError, TypeError, ValueError) as error:
        raise DehazingError(f"mask has an invalid operation: {error}") from error


def _parse_operation(values: Mapping[str, Any]) -> MaskOperation:
    if values["type"] == "invert":
        return Inversion()
    erases = values["erases"] is True
    match values["type"]:
        case "brush":
            radius, softness = map(_parse_bounded, (values["radius"], values["softness"]))
            return BrushStroke(erases, _parse_points(values["points"]), radius, softness)
        case "gradient":
            start, end = _parse_points(values["points"])
            return Gradient(erases, start, end)
        case "depth":
            return DepthRange(erases, _parse_bounded(values["near"]), _parse_bounded(values["far"]))
    raise ValueError(f"unknown type {values['type']!r}")


def _parse_points(points: list[list[float]]) -> tuple[Point, ...]:
    limits = (MIN_COORDINATE, MAX_COORDINATE)
    if not points:
        raise ValueError("points is empty")
    return tuple((_parse_bounded(x, *limits), _parse_bounded(y, *limits)) for x, y in points)


def _parse_bounded(value: float, minimum: float = 0, maximum: float = 1) -> float:
    if not minimum <= value <= maximum:
        raise ValueError(f"{value} is not between {minimum} and {maximum}")
    return float(value)
