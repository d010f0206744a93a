"""The models that the browser may select."""

import functools
from typing import NamedTuple

from dehazing.models.model_files import compute_model_digest, list_model_names
from dehazing.pipeline.model import Model, load


class LoadedModel(NamedTuple):
    """A model, and its file's digest at load time, since training may replace the file."""

    model: Model
    digest: str


class ModelMenu:
    """The shipped models and `default_name`, which may also be a path. Each is loaded once.

    Attributes:
        names: The entries of the menu, with `default_name` first.
    """

    def __init__(self, default_name: str) -> None:
        self.default_name = default_name
        self.names = list(dict.fromkeys([default_name, *list_model_names()]))
        self._models: dict[str, LoadedModel] = {}
        self._compute_digest = functools.cache(compute_model_digest)

    def load_model(self, name: str) -> LoadedModel:
        """Return the model `name`, or raise DehazingError."""
        if name not in self._models:
            self._models.setdefault(name, LoadedModel(load(name), compute_model_digest(name)))
        return self._models[name]

    def get_digest(self, name: str) -> str:
        """Return the digest of the model `name`, without loading it."""
        return self._models[name].digest if name in self._models else self._compute_digest(name)
