"""The HTML report, read back with the standard library's parser."""

import html.parser

import cv2
import numpy as np
import pytest

from dehazing.evaluation import report
from dehazing.evaluation.cases import Case
from dehazing.evaluation.results import evaluate_models

# HTML and template syntax, both of which must be displayed literally.
MARKUP_NAME = '"><script>alert(1)<\\script>$summary{{ 7 * 7 }}&amp;.png'


class ParsedReport(html.parser.HTMLParser):
    """The tags, attributes and text nodes of an HTML file, in document order."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.attributes = []
        self.texts = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)

    def get_attribute_values(self, attribute_name):
        return [value for name, value in self.attributes if name == attribute_name]


def write_report(path, method, haze_levels):
    """Score one method on a uniform image for each level, and return the parsed report."""
    cases = [
        Case(f"{level}.png", np.full((4, 4, 3), level, np.uint8), None) for level in haze_levels
    ]
    html_report = report.Report()
    scores = evaluate_models({method: np.copy}, cases, on_case_scored=html_report.add_case)
    html_report.write_html(scores, path)
    return ParsedReport(path)


@pytest.mark.parametrize(("has_ground_truth", "previews_per_figure"), [(True, 3), (False, 2)])
def test_report_lists_worst_images_first_and_escapes_their_names(
    tmp_path, command, hazy, has_ground_truth, previews_per_figure
):
    (tmp_path / "hazy").mkdir()
    (tmp_path / "gt").mkdir()
    for name, offset in {"a.png": 10, MARKUP_NAME: 60, "z.png": 30}.items():
        cv2.imwrite(tmp_path / "gt" / name, hazy // 2)
        cv2.imwrite(tmp_path / "hazy" / name, hazy // 2 + offset)
    arguments = [f"--hazy={tmp_path}/hazy", "--model=input", f"--report={tmp_path}/report"]
    if has_ground_truth:
        arguments.append(f"--gt={tmp_path}/gt")
    status, _, _ = command("dehazing.cli.evaluate", *arguments)
    assert status == 0

    document = ParsedReport(tmp_path / "report/index.html")
    image_names = [text for text in document.texts if text.endswith(".png")]
    assert image_names == [MARKUP_NAME, "z.png", "a.png"] * 2  # The table, then the figures.
    assert document.tags.count("script") == 1
    url_schemes = [url.partition(":")[0] for url in document.get_attribute_values("src")]
    assert url_schemes == ["data"] * 3 * previews_per_figure

    _, _, errors = command("dehazing.cli.evaluate", *arguments)
    assert "--overwrite" in errors[0]


def test_report_escapes_method_names(tmp_path):
    document = write_report(tmp_path / "index.html", MARKUP_NAME, haze_levels=[100])
    assert document.tags.count("script") == 1
    assert document.texts.count(MARKUP_NAME) == 3  # The summary table and both selectors.
    assert f"{MARKUP_NAME} haze" in document.texts
    assert document.get_attribute_values("alt") == [
        "Hazy",
        f"{MARKUP_NAME}: haze 100.0, contrast 0.0, colourfulness 0.0",
    ]


def test_report_has_figures_only_for_the_worst_images(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_FIGURE_COUNT", 2)
    document = write_report(tmp_path / "index.html", "copy", haze_levels=[20, 40, 10, 30])
    assert "All 4 images, worst first" in document.texts
    assert document.get_attribute_values("aria-label") == ["Divider, 40.png", "Divider, 30.png"]
