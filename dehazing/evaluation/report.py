"""A self-contained HTML report that compares methods. The markup is in `TEMPLATE_PATH`."""

import base64
import bisect
import operator
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import jinja2
import numpy as np

from dehazing.evaluation import tables
from dehazing.evaluation.cases import Case
from dehazing.evaluation.results import MethodScores, MetricValues
from dehazing.imaging.pixels import downscale_image, to_uint8
from dehazing.io.paths import write_atomically

TEMPLATE_PATH = Path(__file__).with_name("report.html")
MAX_FIGURE_COUNT = 24
MAX_PREVIEW_PIXELS = 960 * 640
PREVIEW_JPEG_QUALITY = 88


class Preview(NamedTuple):
    """One image of a figure: the hazy input, a method's result or the ground truth."""

    title: str
    scores_text: str  # Empty unless the image is a result.
    jpeg_base64: str


class Figure(NamedTuple):
    """The previews of one case. A lower `quality` is worse."""

    name: str
    quality: float
    previews: list[Preview]


class Report:
    """Collects previews of the `MAX_FIGURE_COUNT` worst cases, and writes them with all scores."""

    def __init__(self) -> None:
        self._figures: list[Figure] = []  # Worst first.
        self._quality_by_image: dict[str, float] = {}

    def add_case(self, case: Case, values_by_method: Mapping[str, MetricValues]) -> None:
        """Rank a scored case, and keep its previews if it is among the worst so far."""
        quality = _compute_quality(values_by_method)
        self._quality_by_image[case.name] = quality
        if len(self._figures) == MAX_FIGURE_COUNT and quality >= self._figures[-1].quality:
            return
        figure = Figure(case.name, quality, _create_previews(case, values_by_method))
        bisect.insort(self._figures, figure, key=operator.attrgetter("quality", "name"))
        del self._figures[MAX_FIGURE_COUNT:]

    def write_html(self, scores: Mapping[str, MethodScores], path: Path) -> None:
        """Write the report for `scores`, whose cases must all have been added."""
        image_names = sorted(self._quality_by_image, key=self._quality_by_image.__getitem__)
        html = _load_template().render(
            summary_table=tables.build_summary_table(scores, first_heading="method"),
            image_table=_build_image_table(scores, image_names),
            image_count=len(image_names),
            figures=self._figures,
        )
        with write_atomically(path) as temporary_path:
            # File names need not be valid Unicode.
            temporary_path.write_text(html, encoding="utf-8", errors="backslashreplace")


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,  # File and method names may contain markup.
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.from_string(TEMPLATE_PATH.read_text(encoding="utf-8"))


def _compute_quality(values_by_method: Mapping[str, MetricValues]) -> float:
    """Return the methods' mean PSNR or, without ground truth, their mean haze negated."""
    qualities = [
        values["psnr"] if "psnr" in values else -values["haze"]
        for values in values_by_method.values()
    ]
    return float(np.mean(qualities))


def _create_previews(case: Case, values_by_method: Mapping[str, MetricValues]) -> list[Preview]:
    previews = []
    if case.hazy is not None:
        previews.append(Preview("Hazy", "", _encode_preview(case.hazy)))
    for method, result in case.results.items():
        scores_text = _format_scores(values_by_method[method])
        previews.append(Preview(method, scores_text, _encode_preview(result)))
    if case.clear is not None:
        previews.append(Preview("Ground truth", "", _encode_preview(case.clear)))
    return previews


def _format_scores(values: MetricValues) -> str:
    columns = zip(tables.get_headings(values), tables.format_values(values), strict=True)
    return ", ".join(f"{heading} {value}" for heading, value in columns)


def _encode_preview(image: np.ndarray) -> str:
    """Downscale an H×W×3 sRGB image of any dtype, and return it as a Base64 JPEG."""
    preview = to_uint8(downscale_image(image, MAX_PREVIEW_PIXELS))
    bgr_preview = preview[..., ::-1]
    _, jpeg = cv2.imencode(".jpg", bgr_preview, [cv2.IMWRITE_JPEG_QUALITY, PREVIEW_JPEG_QUALITY])
    return base64.b64encode(jpeg.data).decode()


def _build_image_table(
    scores: Mapping[str, MethodScores], image_names: Sequence[str]
) -> tables.Table:
    """Return a table with a row for each image, and a column for each method and metric."""
    headings = ["image"]
    for method, method_scores in scores.items():
        metric_headings = tables.get_headings(method_scores.by_image[image_names[0]])
        headings += [f"{method} {heading}" for heading in metric_headings]
    table = [headings]
    for image_name in image_names:
        row = [image_name]
        for method_scores in scores.values():
            row += tables.format_values(method_scores.by_image[image_name])
        table.append(row)
    return table
