"""Synthetic hazy skylines of any size, whose depth edges are exact to the pixel."""

from typing import NamedTuple

import cv2
import numpy as np
from skimage import data

from dehazing.imaging.pixels import from_float, to_float
from dehazing.imaging.scattering import CAMERA_CURVATURE, apply_haze, delinearize, linearize


class _Layer(NamedTuple):
    """A row of towers and trees at one depth."""

    horizon: float  # The top of its ground, as a fraction of the image's height.
    transmission: float
    colour: tuple[float, float, float]  # RGB in [0, 1].


LAYERS = (  # From far to near.
    _Layer(horizon=0.35, transmission=0.3, colour=(0.5, 0.6, 0.45)),
    _Layer(horizon=0.6, transmission=0.55, colour=(0.8, 0.65, 0.5)),
    _Layer(horizon=0.85, transmission=0.8, colour=(0.5, 0.7, 0.3)),
)
AIRLIGHT = (0.82, 0.84, 0.87)  # RGB in [0, 1].
SHADING_RANGE = (0.3, 1.2)  # Of the smooth gain on each layer's texture.
SHADING_GRID_SHAPE = (30, 40)  # Rows and columns.

TOWERS_PER_LAYER = 7
TOWER_WIDTH_RANGE = (0.02, 0.08)  # Fractions of the image's width.
TOWER_HEIGHT_RANGE = (0.03, 0.2)  # Fractions of the image's height.

TREES_PER_LAYER = 5
CIRCLES_PER_TREE = 40
TREE_SIGMA_X = 0.015  # Of the circles' centres, as a fraction of the image's width.
TREE_SIGMA_Y = 0.04  # Of the circles' centres, as a fraction of the image's height.
CIRCLE_RADIUS_RANGE = (0.002, 0.012)  # Fractions of the image's width.


class Skyline(NamedTuple):
    """A hazy skyline and its ground truth.

    Attributes:
        hazy: H×W×3 uint8 sRGB.
        clear: H×W×3 uint8 sRGB. Its sky equals the airlight, as in `hazy`.
        transmission: H×W float32 in [0, 1], and 0 in the sky.
    """

    hazy: np.ndarray
    clear: np.ndarray
    transmission: np.ndarray


def draw_skyline(width: int, height: int, seed: int) -> Skyline:
    """Draw three layers of towers and trees, textured with scikit-image's sample images."""
    rng = np.random.default_rng(seed)
    airlight = np.array(AIRLIGHT, np.float32)
    clear = np.full((height, width, 3), airlight, np.float32)
    transmission = np.zeros((height, width), np.float32)
    textures = (data.gravel(), data.brick(), data.grass())
    for layer, texture in zip(LAYERS, textures, strict=True):
        mask = _draw_silhouette(width, height, layer.horizon, rng)
        surface = _draw_surface(width, height, texture, rng)
        clear[mask] = surface[mask][:, None] * np.array(layer.colour, np.float32)
        transmission[mask] = layer.transmission

    linear_clear = linearize(clear, CAMERA_CURVATURE)
    linear_airlight = linearize(airlight, CAMERA_CURVATURE)
    linear_hazy = apply_haze(linear_clear, transmission[..., None], linear_airlight)
    hazy = delinearize(linear_hazy, CAMERA_CURVATURE)
    return Skyline(from_float(hazy, np.uint8), from_float(clear, np.uint8), transmission)


def measure_glow(
    result: np.ndarray, hazy: np.ndarray, is_ground: np.ndarray, distance: int
) -> float:
    """Return the mean absolute change, in levels, of the sky within `distance` pixels of ground.

    `result` and `hazy` are H×W×3 uint8, and `is_ground` is an H×W bool mask.
    """
    ground = is_ground.view(np.uint8)
    is_near_ground = cv2.dilate(ground, np.ones((2 * distance + 1,) * 2, np.uint8)) > ground
    return float(cv2.absdiff(result, hazy)[is_near_ground].mean())


def _draw_surface(
    width: int, height: int, texture: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Tile a 2-D uint8 `texture` and shade it at random. Return H×W float32."""
    tiled = cv2.copyMakeBorder(texture, 0, height, 0, width, cv2.BORDER_REFLECT)
    shading_grid = rng.uniform(*SHADING_RANGE, SHADING_GRID_SHAPE).astype(np.float32)
    return to_float(tiled[:height, :width]) * cv2.resize(shading_grid, (width, height))


def _draw_silhouette(
    width: int, height: int, horizon: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the H×W bool mask of one layer's ground, towers and trees."""
    mask = np.zeros((height, width), np.uint8)
    horizon_row = int(horizon * height)
    mask[horizon_row:] = 1

    for _ in range(TOWERS_PER_LAYER):
        left = rng.uniform(0, 1)
        right = left + rng.uniform(*TOWER_WIDTH_RANGE)
        top_row = horizon_row - int(rng.uniform(*TOWER_HEIGHT_RANGE) * height)
        mask[top_row:, int(left * width) : int(right * width)] = 1

    sigmas = (TREE_SIGMA_X * width, TREE_SIGMA_Y * height)
    for tree_column in rng.uniform(0, width, TREES_PER_LAYER):
        for x, y in rng.normal((tree_column, horizon_row), sigmas, (CIRCLES_PER_TREE, 2)):
            radius = int(rng.uniform(*CIRCLE_RADIUS_RANGE) * width)
            cv2.circle(mask, (int(x), int(y)), radius, color=1, thickness=cv2.FILLED)
    return mask > 0
