"""Detects black bars and plain frames, which would bias the estimate of the content's haze."""

from typing import NamedTuple

import numpy as np

from dehazing.imaging.pixels import get_white_level

SAMPLES_PER_LINE = 64
MIN_BORDER_FRACTION = 0.005  # Of a side, for one border.
MAX_BORDER_FRACTION = 0.48  # Of a side, for one border.
MIN_BORDER_PIXELS = 3
RINGING_PIXELS = 16  # How far a codec's ringing extends from the border's edge.
MAX_TEXT_FRACTION = 0.3  # Of a line's samples, that subtitles or a timestamp may cover.
MIN_GREY_EDGE_FRACTION = 0.85  # Of a line's samples, that must differ from a grey border.
MIN_EDGE_RATIO = 3  # The content's distance from the border's colour, over the border's.
# In 8-bit levels.
FLAT_TOLERANCE = 1.5
RINGING_TOLERANCE = 5
MIN_EDGE_STEP = 6
MAX_BLACK = 24
MIN_WHITE = 246


class Borders(NamedTuple):
    """Widths in pixels."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    def crop(self, image: np.ndarray) -> np.ndarray:
        """Return a view of an H×W or H×W×C `image` without the borders."""
        height, width = image.shape[:2]
        return image[self.top : height - self.bottom, self.left : width - self.right]


NO_BORDERS = Borders()


def find_borders(image: np.ndarray, previous: Borders = NO_BORDERS) -> Borders:
    """Return the borders of an H×W×3 `image` of any supported dtype.

    The `previous` frame's borders are kept while they are flat, even if a dark scene hides their
    edges.
    """
    top, bottom = _measure_both_ends(image, previous.top, previous.bottom)
    columns = Borders(top, bottom).crop(image).swapaxes(0, 1)
    left, right = _measure_both_ends(columns, previous.left, previous.right)
    if left or right:  # Wide side bars dominate each row, so measure the rows again without them.
        rows = Borders(left=left, right=right).crop(image)
        top, bottom = _measure_both_ends(rows, previous.top, previous.bottom)
    borders = Borders(top, bottom, left, right)
    return borders._replace(top=0) if top and _is_top_sky(image, borders) else borders


def _is_top_sky(image: np.ndarray, borders: Borders) -> bool:
    """Return True if only the top border is light: a uniform sky above a level horizon."""
    rows = Borders(borders.top, borders.bottom).crop(image)
    columns = Borders(left=borders.left, right=borders.right).crop(image)
    outer_lines = (columns[0], columns[-1], rows[:, 0], rows[:, -1])
    max_black = MAX_BLACK * get_white_level(image.dtype) / 255
    is_top_light, *are_others_light = (
        width > 0 and bool(np.median(line) > max_black)
        for width, line in zip(borders, outer_lines, strict=True)
    )
    return is_top_light and not any(are_others_light)


def _measure_both_ends(
    lines: np.ndarray, previous_first: int, previous_last: int
) -> tuple[int, int]:
    return _measure_border(lines, previous_first), _measure_border(lines[::-1], previous_last)


def _measure_border(lines: np.ndarray, previous_width: int) -> int:
    """Return how many leading `lines` are one flat colour that ends in a sharp, straight edge."""
    min_width = max(MIN_BORDER_PIXELS, int(MIN_BORDER_FRACTION * len(lines)))
    if len(lines) < 2 * (min_width + RINGING_PIXELS):
        return 0
    sample_step = max(1, lines.shape[1] // SAMPLES_PER_LINE)
    samples = lines[: int(MAX_BORDER_FRACTION * len(lines)), ::sample_step]
    to_levels = np.float32(255 / get_white_level(lines.dtype))
    colour = np.sort(samples[0], axis=0)[samples.shape[1] // 2] * to_levels  # The median.
    if _is_textured(_compute_distances(samples[0] * to_levels, colour)):  # Most photos end here.
        return 0

    distances = _compute_distances(samples * to_levels, colour)
    plain_count = _count_plain_lines(distances)
    fallback_width = previous_width if previous_width <= plain_count + RINGING_PIXELS else 0
    if plain_count == len(distances) or not _is_flat(distances, plain_count):
        return fallback_width

    width, is_sharp = _find_edge(distances, plain_count)
    # Uniform fog is grey too, and may have a wire or a lamp across it.
    is_grey = colour.max() > MAX_BLACK and colour.min() < MIN_WHITE
    if not is_sharp or width < min_width or (is_grey and not _is_edge_complete(distances, width)):
        return fallback_width
    return width


def _compute_distances(samples: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Return each sample's largest difference from `colour` over the channels."""
    differences = np.abs(samples - colour)
    return np.maximum.reduce([differences[..., channel] for channel in range(3)])


def _is_textured(distances: np.ndarray) -> np.ndarray:
    """Return, for each line, whether more of it differs than ringing and text can explain."""
    return np.mean(distances > RINGING_TOLERANCE, axis=-1) > MAX_TEXT_FRACTION


def _count_plain_lines(distances: np.ndarray) -> int:
    is_textured = _is_textured(distances)
    return int(is_textured.argmax()) if is_textured.any() else len(distances)


def _is_flat(distances: np.ndarray, plain_count: int) -> bool:
    """Return True if the plain lines beyond the reach of ringing have one colour."""
    outer_distances = distances[: max(1, plain_count - RINGING_PIXELS)]
    return bool(np.mean(outer_distances > FLAT_TOLERANCE) <= MAX_TEXT_FRACTION)


def _find_edge(distances: np.ndarray, plain_count: int) -> tuple[int, bool]:
    """Return the index of the line after the largest step, and whether that step is sharp."""
    means = np.pad(distances.mean(axis=1), 2, "edge")  # Line `index` is at `index + 2`.
    steps = np.diff(means[plain_count + 1 : plain_count + RINGING_PIXELS + 2])
    index = plain_count + int(steps.argmax())
    # Scaling blurs an edge, so one line is skipped on each side of it.
    outside, inside = means[index], means[index + 3]
    return index, bool(inside > max(outside + MIN_EDGE_STEP, MIN_EDGE_RATIO * outside))


def _is_edge_complete(distances: np.ndarray, width: int) -> bool:
    """Return True if the content differs from the border along nearly all of the edge."""
    content_line = distances[min(width + 1, len(distances) - 1)]
    return bool(np.mean(content_line > FLAT_TOLERANCE) > MIN_GREY_EDGE_FRACTION)
