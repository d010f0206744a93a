"""A run's stored state: an .npz file of variables by name, and the JSON record of the run."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from dehazing.errors import DehazingError
from dehazing.io.paths import write_atomically

type Values = Mapping[str, np.ndarray]
type Variables = Mapping[str, keras.Variable]
type Record = dict[str, Any]  # Parsed JSON, whose keys depend on the version that wrote it.

FORMAT_VERSION = 3
CHECKPOINT_NAME = "checkpoint.npz"
RECORD_NAME = "run.json"
REQUIRED_RECORD_KEYS = {"architecture", "config", "parent", "step"}


class Checkpoint(NamedTuple):
    """The contents of a checkpoint file."""

    values: Values
    format_version: int
    step: int


def save_checkpoint(path: Path, variables: Variables, step: int) -> None:
    """Replace the checkpoint at `path` atomically. Raise DehazingError if a value is not finite."""
    values = {name: variable.numpy() for name, variable in variables.items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        raise DehazingError(f"the weights are not finite at step {step}; {path} is unchanged")
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, step=step, **values)


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint of this format version or an earlier one."""
    try:
        with np.load(path) as archive:
            values = dict(archive)
        format_version = int(values.pop("format_version"))
        step = int(values.pop("step"))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise DehazingError(f"{path}: not a readable checkpoint") from error
    if format_version > FORMAT_VERSION:
        raise DehazingError(f"{path}: checkpoint format {format_version} needs a newer dehazing")
    return Checkpoint(values, format_version, step)


def read_record(path: Path) -> Record:
    """Parse a run.json."""
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise DehazingError(f"{path}: not a readable run record ({error})") from error
    if not (isinstance(record, dict) and record.keys() >= REQUIRED_RECORD_KEYS):
        expected_keys = ", ".join(sorted(REQUIRED_RECORD_KEYS))
        raise DehazingError(f"{path}: not a run record (expected the keys {expected_keys})")
    return record


def assign_variables(variables: Variables, values: Values, path: Path) -> None:
    """Assign the `values` that were read from `path` to `variables`.

    If any name or shape differs, raise DehazingError and assign nothing. Keras's loader only warns
    about some mismatches.
    """
    for name in sorted(variables.keys() | values.keys()):
        expected_shape = tuple(variables[name].shape) if name in variables else "absent"
        stored_shape = values[name].shape if name in values else "absent"
        if stored_shape != expected_shape:
            raise DehazingError(
                f"{path} has another architecture: "
                f"{name} is {stored_shape} in the file and {expected_shape} in the network"
            )
    for name, variable in variables.items():
        variable.assign(values[name])
