"""Saves photos in the background, with the same executor as `dehaze`."""

import dataclasses
import logging
import secrets
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypedDict

from dehazing.batch.executor import JobOutcome, get_photo_worker_count, run_jobs
from dehazing.batch.jobs import Job
from dehazing.batch.settings import Mask, PhotoSet, Settings
from dehazing.errors import DehazingError, format_error
from dehazing.web.mask_files import is_mask_saved, write_mask
from dehazing.web.photo_registry import get_mask_path
from dehazing.web.photo_settings import PhotoSettings
from dehazing.web.records import InputVersions
from dehazing.web.workspace import Workspace


class SaveProgress(TypedDict):
    """The state of a SaveTask, as it is sent to the browser."""

    id: str
    running: bool
    total: int  # The number of photos, cancelled ones included.
    finishedCount: int
    saved: list[str]  # The paths of the results.
    alreadyClearCount: int
    existing: list[str]  # The paths that hold a different file, and so were not written.
    errors: list[str]
    notes: list[str]


class _PhotoOutcome(NamedTuple):
    """What happened to one photo. It was saved if it has neither an error nor existing paths."""

    error: str | None = None
    existing_paths: Sequence[Path] = ()
    notes: Sequence[str] = ()
    is_already_clear: bool = False


class SaveTask:
    """Saves photos on a thread pool, starting when it is constructed. It replaces no file.

    Args:
        workspace: The open photos.
        settings_by_key: The photos to save, with their settings.
    """

    def __init__(self, workspace: Workspace, settings_by_key: Mapping[str, PhotoSettings]) -> None:
        self.id = secrets.token_hex()
        self._workspace = workspace
        self._registry = workspace.registry
        self._settings_by_key = settings_by_key
        self._set_jobs = list(self._registry.get_open_jobs().values())
        self._set_version = self._registry.compute_set_version()
        self._photo_sets: dict[object, PhotoSet | None] = {}
        self._photo_set_lock = threading.Lock()
        self._futures: dict[str, Future[_PhotoOutcome]] = {}
        self._submit_photos(dict.fromkeys(settings_by_key, ()))

    @property
    def is_running(self) -> bool:
        """Whether a photo is still queued or being saved."""
        return not all(future.done() for future in self._futures.values())

    def cancel(self) -> None:
        """Cancel the photos that have not been started. The others are finished."""
        for future in self._futures.values():
            future.cancel()

    def wait_until_finished(self) -> None:
        """Block until no photo is queued or being saved."""
        for future in self._futures.values():
            if not future.cancelled():
                future.result()

    def replace_existing_files(self) -> None:
        """Save again the photos that have `existing` paths, and replace exactly those files.

        The other photos keep their outcomes, so no error is lost.
        """
        outcomes = self._get_outcomes().items()
        self._submit_photos(
            {key: outcome.existing_paths for key, outcome in outcomes if outcome.existing_paths}
        )

    def get_progress(self) -> SaveProgress:
        """Return the outcomes so far."""
        # This is read first, so that a result with "running" false has every outcome.
        is_running = self.is_running
        outcomes_by_key = self._get_outcomes()
        outcomes = outcomes_by_key.values()
        return {
            "id": self.id,
            "running": is_running,
            "total": len(self._futures),
            "finishedCount": len(outcomes),
            "saved": [
                str(self._registry.get_job(key).target)
                for key, outcome in outcomes_by_key.items()
                if not (outcome.error or outcome.existing_paths)
            ],
            "alreadyClearCount": len([outcome for outcome in outcomes if outcome.is_already_clear]),
            "existing": [str(path) for outcome in outcomes for path in outcome.existing_paths],
            "errors": self._format_messages(outcome.error for outcome in outcomes),
            "notes": self._format_messages(note for outcome in outcomes for note in outcome.notes),
        }

    def _format_messages(self, messages: Iterable[str | None]) -> list[str]:
        return [self._registry.hide_temporary_paths(message) for message in messages if message]

    def _get_outcomes(self) -> dict[str, _PhotoOutcome]:
        return {
            key: future.result()
            for key, future in self._futures.items()
            if future.done() and not future.cancelled()
        }

    def _submit_photos(self, replaceable_paths_by_key: Mapping[str, Sequence[Path]]) -> None:
        self._safe_jobs = self._registry.get_safe_jobs(any(replaceable_paths_by_key.values()))
        executor = ThreadPoolExecutor(get_photo_worker_count())
        self._futures = self._futures | {
            key: executor.submit(self._try_saving_photo, key, paths)
            for key, paths in replaceable_paths_by_key.items()
        }
        executor.shutdown(wait=False)

    def _try_saving_photo(self, key: str, replaceable_paths: Sequence[Path]) -> _PhotoOutcome:
        job = self._registry.get_job(key)
        if key not in self._safe_jobs:
            return _PhotoOutcome(
                error=f"{job.name} was not saved: it no longer exists, "
                f"or {job.target} is an input, a copy of one, or another photo's output"
            )
        try:
            return self._save_photo(key, job, replaceable_paths)
        except (DehazingError, OSError) as error:
            return _PhotoOutcome(error=format_error(error))
        except Exception as error:  # `get_progress` would raise it, and hide the other outcomes.
            logging.getLogger(__name__).exception("internal error while saving %s", job.target)
            message = f"{job.name} was not saved: {describe_internal_error(error)}"
            return _PhotoOutcome(error=message)

    def _save_photo(self, key: str, job: Job, replaceable_paths: Sequence[Path]) -> _PhotoOutcome:
        settings = self._settings_by_key[key]
        model, digest = self._workspace.models.load_model(settings.model_name)
        set_version = self._set_version if settings.is_together else ""
        inputs = InputVersions(self._registry.get_version(key), set_version, digest)
        job_settings = Settings(controls=settings.controls, photo_set=self._match_set(settings))

        mask_path = get_mask_path(job)
        mask = None
        if settings.mask:
            preview = self._workspace.previews.load_preview(key, settings.model_name)
            mask = preview.rasterize_mask(settings.mask)
            job_settings = dataclasses.replace(job_settings, mask=Mask.from_pixels(mask))
        # A mask that belongs to the result on disk is replaced along with it, or not at all.
        mask_conflicts = []
        if mask is not None and mask_path.exists() and not is_mask_saved(mask_path, mask):
            mask_conflicts = [mask_path]
            if mask_path not in replaceable_paths:
                paths = [job.target, mask_path]
                return _PhotoOutcome(existing_paths=[path for path in paths if path.exists()])

        overwrite = job.target in replaceable_paths
        (outcome,) = run_jobs([job], lambda: model, lambda: digest, job_settings, overwrite)
        if outcome.exists:
            return _PhotoOutcome(existing_paths=[job.target, *mask_conflicts])
        if outcome.error:
            return _PhotoOutcome(error=outcome.error)
        if mask is not None:
            write_mask(mask_path, mask)
        self._workspace.records.record_result(key, settings, inputs)
        return _PhotoOutcome(notes=_list_notes(outcome), is_already_clear=outcome.is_already_clear)

    def _match_set(self, settings: PhotoSettings) -> PhotoSet | None:
        """Return the matched set for --together, which the first photo computes for all."""
        if not settings.is_together:
            return None
        from dehazing.batch.photo_sets import match_photo_set  # SciPy is slow to import.

        cache_key = (settings.model_name, settings.controls)
        with self._photo_set_lock:
            if cache_key not in self._photo_sets:
                model = self._workspace.models.load_model(settings.model_name).model
                job_settings = Settings(controls=settings.controls)
                _, job_settings = match_photo_set(self._set_jobs, model, job_settings)
                self._photo_sets[cache_key] = job_settings.photo_set
            return self._photo_sets[cache_key]


def describe_internal_error(error: BaseException | None) -> str:
    """Return the message that the browser shows for a programming error."""
    return f"internal error in dehaze-ui ({type(error).__name__}); its terminal has the traceback"


def _list_notes(outcome: JobOutcome) -> list[str]:
    return [*outcome.notes, *(f"not carried over: {name}" for name in outcome.dropped)]
