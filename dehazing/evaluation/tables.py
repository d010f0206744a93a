"""Formats scores as a text table, JSON or CSV."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dehazing.evaluation.results import MethodScores, MetricValues
from dehazing.io.paths import write_atomically


class Column(NamedTuple):
    """How one metric is displayed."""

    heading: str
    decimal_count: int

    def format_value(self, value: float) -> str:
        """Format `value` with `decimal_count` decimals."""
        return f"{value:.{self.decimal_count}f}"


COLUMNS = {
    "count": Column("images", 0),
    "psnr": Column("PSNR", 2),
    "ssim": Column("SSIM", 4),
    "mse": Column("MSE", 1),
    "ciede2000": Column("CIEDE2000", 2),
    "psnr_of_mean_mse": Column("PSNR of mean MSE", 2),
    "haze": Column("haze", 1),
    "contrast": Column("contrast", 1),
    "colourfulness": Column("colourfulness", 1),
}
COLUMN_SEPARATOR = "  "
# A spreadsheet evaluates a cell that starts with one of these as a formula.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")

type Table = list[list[str]]  # Rows of cells. The first row has the headings.


def get_headings(values: MetricValues) -> list[str]:
    """Return the column heading of each metric in `values`."""
    return [COLUMNS[metric].heading for metric in values]


def format_values(values: MetricValues) -> list[str]:
    """Format each of `values` with its metric's precision."""
    return [COLUMNS[metric].format_value(value) for metric, value in values.items()]


def build_summary_table(scores: Mapping[str, MethodScores], first_heading: str) -> Table:
    """Return a table with a row of mean metrics for each method."""
    summaries = {method: method_scores.summarize() for method, method_scores in scores.items()}
    first_summary = next(iter(summaries.values()))
    table = [[first_heading, *get_headings(first_summary)]]
    for method, summary in summaries.items():
        table.append([method, *format_values(summary)])
    return table


def format_text_table(scores: Mapping[str, MethodScores]) -> str:
    """Format each method's mean metrics in aligned columns, for a terminal."""
    table = build_summary_table(scores, first_heading="model")
    name_width, *value_widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = []
    for name, *cells in table:
        aligned_cells = [cell.rjust(width) for cell, width in zip(cells, value_widths, strict=True)]
        lines.append(COLUMN_SEPARATOR.join([name.ljust(name_width), *aligned_cells]))
    return "\n".join(lines)


def format_json(scores: Mapping[str, MethodScores]) -> str:
    """Format each method's mean and per-image metrics as a JSON object."""
    document = {
        method: {**method_scores.summarize(), "images": method_scores.by_image}
        for method, method_scores in scores.items()
    }
    return json.dumps(document, indent=2)


def write_csv(scores: Mapping[str, MethodScores], path: Path) -> None:
    """Write a row for each method and image, with a byte order mark for spreadsheets."""
    rows = [
        {"method": _escape_formula(method), "image": _escape_formula(image_name), **values}
        for method, method_scores in scores.items()
        for image_name, values in method_scores.by_image.items()
    ]
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open(
            "w", encoding="utf-8-sig", errors="backslashreplace", newline=""
        ) as file,
    ):
        writer = csv.DictWriter(file, fieldnames=list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _escape_formula(text: str) -> str:
    return f"'{text}" if text.startswith(FORMULA_PREFIXES) else text
