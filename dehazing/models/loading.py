"""Creates the estimator for a model's name or file."""

import os
from collections.abc import Sequence

from dehazing.models.dcp import DarkChannelPrior
from dehazing.models.estimator import Estimator
from dehazing.models.model_files import DARK_CHANNEL_MODEL, ModelFile, Provider
from dehazing.models.networks import FieldNetwork, ImageNetwork

DEFAULT_MODEL = "hazefield"


def load_estimator(
    name_or_path: str | os.PathLike[str],
    native: bool = False,
    threads: int | None = None,
    providers: Sequence[Provider] | None = None,
) -> Estimator:
    """Return the estimator of a shipped model's name, a model file or a workdir.

    Args:
        name_or_path: The model.
        native: Whether an `ImageEstimator` restores large images at full size.
        threads: The thread count of ONNX Runtime, or None for the available CPUs.
        providers: The execution providers of ONNX Runtime, or None for the best available.
    """
    if name_or_path == DARK_CHANNEL_MODEL:
        return DarkChannelPrior(native)
    file = ModelFile(name_or_path, threads, providers)
    if file.metadata["interface"]["kind"] == "field":
        return FieldNetwork(file)
    return ImageNetwork(file, native)
