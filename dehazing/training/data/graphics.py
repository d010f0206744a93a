"""Synthetic images that contain no haze: documents, screenshots, charts and flat colour.

A constant named `*_RANGE` holds the bounds of a random draw, and `*_CHOICES` its possible values.
"""

import string

import cv2
import numpy as np

from dehazing.imaging.pixels import from_float, lerp, resize_image, to_float
from dehazing.training.data.pipeline import Sample

IMAGE_COUNT = 2**31 - 1
CANVAS_SIDE_CHOICES = (384, 640, 1024)  # In pixels.
LEVEL_RANGE_CHOICES = ((225, 255), (10, 70), (0, 255))  # Paper, a dark theme, and any 8-bit level.
COLOUR_SIGMA_CHOICES = (0, 5, 20, 70)  # In 8-bit levels.

SHAPE_COUNT_CHOICES = (0, 1, 3, 8, 20)
LINE_THICKNESS = 2  # In pixels.
SHAPE_THICKNESS_CHOICES = (cv2.FILLED, cv2.FILLED, LINE_THICKNESS)
MIN_CIRCLE_RADIUS = 5  # In pixels.
CIRCLE_RADIUS_DIVISOR = 3  # The radius exceeds its minimum by up to the canvas side / this.

PARAGRAPH_COUNT_CHOICES = (0, 1, 1, 3)
CHARACTER_CHOICES = list(string.ascii_lowercase + string.digits + 8 * " ")
FONT_SCALE_RANGE = (0.35, 1)
LINE_HEIGHT = 36  # In pixels, at a font scale of 1.
LINE_COUNT_RANGE = (2, 45)
LINE_LENGTH_RANGE = (8, 90)  # In characters.

HANDWRITING_PROBABILITY = 0.3
HANDWRITING_HEIGHT_RANGE = (20, 120)  # In pixels.
STROKE_THICKNESS_RANGE = (1, 6)  # In pixels.
STROKE_POINT_COUNT_RANGE = (3, 10)
STROKE_UPSAMPLING_FACTOR = 8

CAMERA_PROBABILITY = 0.4
MAX_AFFINE_DISTORTION = 0.3
BLUR_SIGMA_RANGE = (0.1, 1.5)  # In pixels.
CONTRAST_LOSS_RANGE = (0, 0.6)
ILLUMINATION_RANGE = (0.45, 1)
NOISE_SIGMA_RANGE = (0, 0.02)

# As a fraction of the document's side. A larger inset is a framed photo, which must be dehazed.
INSET_SIDE_RANGE = (0.12, 0.6)


class Graphics:
    """A practically infinite data set of H×W×3 uint8 images, each seeded by its index.

    `size` is their width and height.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size

    def __len__(self) -> int:
        return IMAGE_COUNT

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng(index)
        side = int(rng.choice(CANVAS_SIDE_CHOICES))
        canvas = np.tile(np.array(_sample_colour(rng), np.uint8), (side, side, 1))
        for _ in range(rng.choice(SHAPE_COUNT_CHOICES)):
            _draw_shape(canvas, rng)
        for _ in range(rng.choice(PARAGRAPH_COUNT_CHOICES)):
            if rng.random() < HANDWRITING_PROBABILITY:
                _draw_handwriting(canvas, rng)
            else:
                _draw_paragraph(canvas, rng)
        image = resize_image(canvas, *self._size)
        if rng.random() < CAMERA_PROBABILITY:
            image = _simulate_camera(image, rng)
        return {"clear": image}


def inset_photo(document: np.ndarray, photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a copy of `document` with `photo` in a random rectangle. All are H×W×3 uint8."""
    shape = np.array(document.shape[:2])
    height, width = np.ceil(shape * rng.uniform(*INSET_SIDE_RANGE, 2)).astype(int)
    top, left = rng.integers(shape - (height, width) + 1)
    result = document.copy()
    result[top : top + height, left : left + width] = resize_image(photo, width, height)
    return result


def _simulate_camera(document: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add skew, blur, uneven light and noise. A photo of a document has fog's low contrast."""
    size = document.shape[1::-1]
    matrix = np.eye(2, 3) + rng.uniform(-MAX_AFFINE_DISTORTION, MAX_AFFINE_DISTORTION, (2, 3))
    image = cv2.warpAffine(to_float(document), matrix, size, borderMode=cv2.BORDER_REFLECT)
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(*BLUR_SIGMA_RANGE))
    mean_colour = np.array(cv2.mean(image)[:3], np.float32)
    image = lerp(image, mean_colour, rng.uniform(*CONTRAST_LOSS_RANGE))

    corner_gains = rng.uniform(*ILLUMINATION_RANGE, (2, 2)).astype(np.float32)
    corner_gains = lerp(corner_gains, corner_gains[0, 0], rng.random())
    gain = cv2.resize(corner_gains, size)[..., None]
    noise = rng.standard_normal(gain.shape, np.float32) * rng.uniform(*NOISE_SIGMA_RANGE)
    return from_float(image * gain + noise, np.uint8)


def _sample_colour(rng: np.random.Generator) -> list[float]:
    level_range = LEVEL_RANGE_CHOICES[rng.integers(len(LEVEL_RANGE_CHOICES))]
    level = rng.uniform(*level_range)
    return list(np.clip(rng.normal(level, rng.choice(COLOUR_SIGMA_CHOICES), 3), 0, 255))


def _draw_shape(canvas: np.ndarray, rng: np.random.Generator) -> None:
    start, end = rng.integers(len(canvas), size=(2, 2)).tolist()
    colour = _sample_colour(rng)
    thickness = int(rng.choice(SHAPE_THICKNESS_CHOICES))
    match rng.choice(["circle", "rectangle", "line"]):
        case "circle":
            radius = MIN_CIRCLE_RADIUS + end[0] // CIRCLE_RADIUS_DIVISOR
            cv2.circle(canvas, start, radius, colour, thickness)
        case "rectangle":
            cv2.rectangle(canvas, start, end, colour, thickness)
        case "line":
            cv2.line(canvas, start, end, colour, LINE_THICKNESS)


def _draw_paragraph(canvas: np.ndarray, rng: np.random.Generator) -> None:
    colour = _sample_colour(rng)
    scale = rng.uniform(*FONT_SCALE_RANGE)
    left, top = rng.integers(len(canvas) // 2, size=2).tolist()
    for line_index in range(rng.integers(*LINE_COUNT_RANGE)):
        text = "".join(rng.choice(CHARACTER_CHOICES, rng.integers(*LINE_LENGTH_RANGE)))
        origin = (left, top + int(line_index * LINE_HEIGHT * scale))
        cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)


def _draw_handwriting(canvas: np.ndarray, rng: np.random.Generator) -> None:
    """Draw rows of random cubic curves."""
    colour = _sample_colour(rng)
    thickness = int(rng.integers(*STROKE_THICKNESS_RANGE))
    height = int(rng.integers(*HANDWRITING_HEIGHT_RANGE))
    left, top = rng.integers(len(canvas) // 2, size=2).tolist()
    for y in range(top, len(canvas), 2 * height):
        right = rng.integers(left, len(canvas))
        for x in range(left, right, height):
            point_count = int(rng.integers(*STROKE_POINT_COUNT_RANGE))
            points = np.array([x, y]) + rng.uniform(0, height, (point_count, 2))
            size = (2, STROKE_UPSAMPLING_FACTOR * point_count)
            stroke = cv2.resize(points, size, interpolation=cv2.INTER_CUBIC).astype(np.int32)
            cv2.polylines(canvas, [stroke], False, colour, thickness, cv2.LINE_AA)
