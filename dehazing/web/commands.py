"""Finds the `dehaze` command that writes the same files as saving does."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from dehazing.batch.jobs import Job
from dehazing.batch.naming import has_directory_syntax
from dehazing.batch.planning import plan_jobs
from dehazing.errors import DehazingError
from dehazing.io.photos.reading import detect_format
from dehazing.io.photos.writing import get_photo_format
from dehazing.models.loading import DEFAULT_MODEL
from dehazing.models.model_files import list_model_names
from dehazing.pipeline.controls import PHOTO_DEFAULTS, SLIDER_CONTROLS
from dehazing.web.mask_files import is_mask_saved
from dehazing.web.photo_registry import PhotoRegistry, get_mask_path
from dehazing.web.photo_settings import PhotoSettings

UNSAVED_MASK_NOTE = "Save this photo first. The command reads the mask file that saving writes."
NO_COMMAND_NOTE = "No single command writes the same files."
EXISTING_RESULT_NOTE = "The output file exists. To replace it, add --overwrite."
UPLOAD_NOTE = "It reads a temporary copy of each added photo, which exists until dehaze-ui stops."


class Command(TypedDict):
    """A command line, or "" if none would be right, and a note on it."""

    text: str
    note: str


class _PathArguments(NamedTuple):
    inputs: Sequence[Path]
    output: str = ""  # The value of -o.


def describe_command(
    registry: PhotoRegistry, key: str, settings: PhotoSettings, mask: np.ndarray | None
) -> Command:
    """Return the command for a photo, quoted for this system's shell.

    With --together it writes every open photo. `mask` is the h×w uint8 mask of `settings`.
    """
    job = registry.get_job(key)
    if mask is not None and not is_mask_saved(get_mask_path(job), mask):
        return {"text": "", "note": UNSAVED_MASK_NOTE}
    jobs = list(registry.get_open_jobs().values()) if settings.is_together else [job]
    candidates = _list_path_arguments(registry, jobs)
    paths = next((paths for paths in candidates if _plans_same_jobs(paths, jobs)), None)
    if paths is None:
        return {"text": "", "note": NO_COMMAND_NOTE}

    arguments = ["dehaze", *map(str, paths.inputs)]
    if paths.output:
        arguments += ["-o", paths.output]
    arguments += _list_flags(settings)
    if mask is not None:
        arguments.append(f"--mask={get_mask_path(job)}")
    text = subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
    notes = [UPLOAD_NOTE] if any(map(registry.is_upload, jobs)) else []
    if job.target.exists():
        notes.append(EXISTING_RESULT_NOTE)
    return {"text": text, "note": " ".join(notes)}


def _list_path_arguments(registry: PhotoRegistry, jobs: Sequence[Job]) -> Iterator[_PathArguments]:
    """Yield the arguments that may give `jobs`, the shortest first."""
    # Without the separator, `dehaze` would take a directory with a dot in its name for a file.
    if len(jobs) > 1 and registry.inputs:
        output_directory = registry.output_directory
        yield _PathArguments(
            registry.inputs, f"{output_directory}{os.sep}" if output_directory else ""
        )
    sources = [job.source for job in jobs]
    yield _PathArguments(sources)
    for job in jobs[:1]:
        yield _PathArguments(sources, f"{job.target.parent}{os.sep}")
        # With a file as its output, `dehaze` takes the format from the suffix.
        if len(jobs) == 1 and _has_format_of_suffix(job):
            yield _PathArguments(sources, str(job.target))


def _has_format_of_suffix(job: Job) -> bool:
    source_format = detect_format(job.source)
    return not job.keeps_format or source_format in ("raw", get_photo_format(job.target))


def _plans_same_jobs(paths: _PathArguments, jobs: Sequence[Job]) -> bool:
    """Return True if `dehaze` would read and write exactly the files of `jobs`."""
    output = Path(paths.output) if paths.output else None
    try:
        plan = plan_jobs(
            paths.inputs, output, output_is_directory=has_directory_syntax(paths.output)
        )
    except DehazingError:
        return False
    return _list_files(plan.jobs) == _list_files(jobs)


def _list_files(jobs: Sequence[Job]) -> list[tuple[Path, Path]]:
    """Return the sources and targets by name, since the matching of a set depends on that order."""
    sorted_jobs = sorted(jobs, key=lambda job: (job.name, job.source))
    return [(job.source, job.target) for job in sorted_jobs]


def _list_flags(settings: PhotoSettings) -> list[str]:
    flags = ["--together"] if settings.is_together else []
    model_name = settings.model_name
    if model_name not in list_model_names():  # The command may run in another directory.
        model_name = str(Path(model_name).expanduser().absolute())
    if model_name != DEFAULT_MODEL:
        flags.append(f"--model={model_name}")
    for control in SLIDER_CONTROLS:
        value = getattr(settings.controls, control.name)
        if value != getattr(PHOTO_DEFAULTS, control.name):
            flags.append(f"--{control.name}={str(value).removesuffix('.0')}")
    if settings.controls.haze_colour:
        flags.append(f"--haze_colour={settings.controls.haze_colour}")
    return flags
