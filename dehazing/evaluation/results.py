"""The scoring loop, which runs models over a set of images and collects their metrics."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from dehazing.datasets.example import Example
from dehazing.errors import prefix_errors
from dehazing.evaluation import metrics
from dehazing.evaluation.cases import Case
from dehazing.pipeline.model import load

IDENTITY_MODEL_NAME = "input"

type MetricValues = dict[str, float]  # Values by metric name.
type Dehazer = Callable[[np.ndarray], np.ndarray]
type CaseCallback = Callable[[Case, Mapping[str, MetricValues]], None]


@dataclasses.dataclass
class MethodScores:
    """One method's metrics for every image, by image name."""

    by_image: dict[str, MetricValues] = dataclasses.field(default_factory=dict)

    def summarize(self) -> MetricValues:
        """Return the image count, each metric's mean and, given an MSE, the PSNR of its mean."""
        rows = list(self.by_image.values())
        means = {metric: float(np.mean([row[metric] for row in rows])) for metric in rows[0]}
        if "mse" in means:
            means["psnr_of_mean_mse"] = metrics.convert_mse_to_psnr(means["mse"])
        return {"count": len(rows), **means}


def evaluate_models(
    models: Mapping[str, Dehazer],
    cases: Iterable[Case | Example],
    options: metrics.MetricOptions = metrics.DEFAULT_OPTIONS,
    on_case_scored: CaseCallback | None = None,
) -> dict[str, MethodScores]:
    """Run `models` on every case, and score their results and the cases' precomputed ones.

    Args:
        models: The dehazers to run, by method name.
        cases: The images. One without ground truth gets the no-reference metrics.
        options: The conventions of the full-reference metrics.
        on_case_scored: Receives each case with the results of all methods, and their metrics.

    Returns:
        The scores, by method name.
    """
    scores: dict[str, MethodScores] = collections.defaultdict(MethodScores)
    for case in cases:
        if isinstance(case, Example):
            case = Case(case.name, case.hazy, case.clear)
        case = _add_model_results(case, models)
        values_by_method = {
            method: _score_result(result, case, options) for method, result in case.results.items()
        }
        for method, values in values_by_method.items():
            scores[method].by_image[case.name] = values
        if on_case_scored:
            on_case_scored(case, values_by_method)
    return dict(scores)


def load_dehazer(name: str, native: bool = False) -> Dehazer:
    """Load a model as `dehazing.load` does, or return the identity for `IDENTITY_MODEL_NAME`."""
    if name == IDENTITY_MODEL_NAME:
        return np.asarray
    return load(name, native=native)


def _add_model_results(case: Case, models: Mapping[str, Dehazer]) -> Case:
    if case.hazy is None:
        return case
    model_results = {method: model(case.hazy) for method, model in models.items()}
    return case._replace(results={**model_results, **case.results})


def _score_result(result: np.ndarray, case: Case, options: metrics.MetricOptions) -> MetricValues:
    if case.clear is None:
        return dataclasses.asdict(metrics.compute_no_reference_scores(result))
    with prefix_errors(case.name):
        values = dataclasses.asdict(metrics.compute_scores(result, case.clear, options))
    return {metric: value for metric, value in values.items() if value is not None}
