"""Finds trained models, and opens them in ONNX Runtime."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dehazing.errors import DehazingError, format_error, prefix_errors
from dehazing.imaging.threads import count_available_cpus
from dehazing.io.fingerprints import compute_file_digest
from dehazing.io.paths import expand_home
from dehazing.models.model_metadata import (
    INPUT_NAME,
    JsonObject,
    parse_metadata,
    validate_metadata,
)

if TYPE_CHECKING:
    import onnxruntime

type Provider = str | tuple[str, dict[str, Any]]  # A name, or a name and its options.

FORMAT_VERSION = 3
METADATA_KEY = "dehazing"
WORKDIR_MODEL = "model.onnx"
DARK_CHANNEL_MODEL = "dcp"  # The only model without a file.
SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
CUDA_PROVIDER = "CUDAExecutionProvider"
# In order of preference. Each GPU provider comes with a separate build of ONNX Runtime.
PROVIDERS = (CUDA_PROVIDER, "MIGraphXExecutionProvider", "CPUExecutionProvider")
FATAL_LOG_SEVERITY = 4


def list_model_names() -> list[str]:
    """Return the sorted names of the models that come with the package."""
    file_stems = [path.stem for path in SHIPPED_WEIGHTS_DIRECTORY.glob("*.onnx")]
    return sorted([DARK_CHANNEL_MODEL, *file_stems])


def compute_model_digest(name_or_path: str) -> str:
    """Return a digest of the model file's content, or "dcp", which has no file."""
    if name_or_path == DARK_CHANNEL_MODEL:
        return name_or_path
    return compute_file_digest(_find_model_file(name_or_path))


class ModelFile:
    """An exported network, with the metadata that its training run stored in it.

    Attributes:
        path: The ONNX file.
        outputs: The names of the graph's outputs.
    """

    def __init__(
        self,
        name_or_path: str | os.PathLike[str],
        threads: int | None = None,
        providers: Sequence[Provider] | None = None,
    ) -> None:
        self.path = _find_model_file(name_or_path)
        self._threads = threads
        self._providers = providers
        self._session = _create_session(self.path, threads, providers)
        properties = self._session.get_modelmeta().custom_metadata_map
        if METADATA_KEY not in properties:
            raise DehazingError(f"{self.path}: not a model trained by this package")
        with prefix_errors(self.path):
            self._parsed_metadata = parse_metadata(properties[METADATA_KEY], FORMAT_VERSION)
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]

    @functools.cached_property
    def metadata(self) -> JsonObject:
        """The metadata, which is validated on first access. `run` does not need it."""
        input_shapes = {node.name: node.shape for node in self._session.get_inputs()}
        with prefix_errors(self.path):
            validate_metadata(self._parsed_metadata, input_shapes, self.outputs)
        return self._parsed_metadata

    def validate(self) -> None:
        """Raise DehazingError unless the metadata is complete and agrees with the graph."""
        _ = self.metadata

    def run(self, hazy: np.ndarray) -> dict[str, np.ndarray]:
        """Return the outputs by name, without the batch axis, for H×W×3 float32 in [0, 1]."""
        results = self._session.run(self.outputs, {INPUT_NAME: hazy[None]})
        return {name: result[0] for name, result in zip(self.outputs, results, strict=True)}

    def __reduce__(self) -> tuple[type[ModelFile], tuple[object, ...]]:
        """Pickle the file's name, because a session cannot be pickled."""
        is_shipped = self.path.parent == SHIPPED_WEIGHTS_DIRECTORY
        name_or_path = self.path.stem if is_shipped else self.path.absolute()
        return ModelFile, (name_or_path, self._threads, self._providers)


def _create_session(
    path: Path, threads: int | None, providers: Sequence[Provider] | None
) -> onnxruntime.InferenceSession:
    import onnxruntime  # Imported here, so that it overlaps with the decoding of the first photo.

    # A program that imported ONNX Runtime first has missed `telemetry.disable_telemetry`.
    onnxruntime.disable_telemetry_events()
    try:
        path.open("rb").close()  # The OSError names the cause, which ONNX Runtime's error does not.
    except OSError as error:
        raise DehazingError(format_error(error)) from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or _get_default_thread_count()
    options.log_severity_level = FATAL_LOG_SEVERITY  # Errors are raised, and need no log line.
    # Idle threads would otherwise spin, and take the cores from preprocessing and rendering.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.load_model_format", "ONNX")  # For any extension.
    providers = _select_providers(providers, onnxruntime.get_available_providers())
    if CUDA_PROVIDER in map(_get_provider_name, providers):
        onnxruntime.preload_dlls()  # The CUDA and cuDNN wheels are outside the library path.
    try:
        return onnxruntime.InferenceSession(str(path), options, providers)
    except _get_invalid_model_errors() as error:
        cause = format_error(error)
        raise DehazingError(f"{path}: not a model that can be loaded ({cause})") from error


def _select_providers(
    requested: Sequence[Provider] | None, available_names: Sequence[str]
) -> list[Provider]:
    """Return the providers to use. ONNX Runtime itself would skip an unavailable one."""
    if requested is None:
        return [name for name in PROVIDERS if name in available_names]
    providers: list[Provider] = [requested] if isinstance(requested, str) else list(requested)
    names = list(map(_get_provider_name, providers))
    if not names or any(name not in available_names for name in names):
        raise DehazingError(f"providers is {names}; available are {', '.join(available_names)}")
    return providers


def _get_provider_name(provider: Provider) -> str:
    return provider if isinstance(provider, str) else provider[0]


def _get_default_thread_count() -> int:
    """Return the number of available CPUs if the process is limited to some, and otherwise 0.

    At 0, ONNX Runtime pins a thread to each of the machine's physical cores, ignoring the affinity.
    """
    cpu_count = count_available_cpus()
    return 0 if cpu_count == os.cpu_count() else cpu_count


def _get_invalid_model_errors() -> tuple[type[Exception], ...]:
    """Return what ONNX Runtime raises for an invalid file. Their only common base is Exception."""
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    return (
        errors.Fail,
        errors.InvalidArgument,
        errors.InvalidGraph,
        errors.InvalidProtobuf,
        errors.NoModel,
        errors.NoSuchFile,
        errors.NotImplemented,
        errors.RuntimeException,
        UnicodeDecodeError,  # An error message quotes the bytes of a corrupt name.
    )


def _find_model_file(name_or_path: str | os.PathLike[str]) -> Path:
    if name_or_path in list_model_names():
        return SHIPPED_WEIGHTS_DIRECTORY / f"{name_or_path}.onnx"
    path = Path(expand_home(os.fspath(name_or_path)))
    if path.is_dir():
        path /= WORKDIR_MODEL
    if not path.is_file():
        raise DehazingError(
            f"{name_or_path}: no such model. Use {', '.join(list_model_names())}, "
            f"an .onnx file, or a workdir that contains {WORKDIR_MODEL}"
        )
    return path
