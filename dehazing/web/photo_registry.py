"""The photos that the web UI may read: the command line's inputs, and uploads."""

import dataclasses
import hashlib
import itertools
import os
import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import IO

from dehazing.batch.jobs import Job, get_frame_sort_key
from dehazing.batch.planning import Plan, plan_jobs
from dehazing.errors import DehazingError
from dehazing.io.fingerprints import combine_digests, compute_file_digest
from dehazing.io.paths import MASK_SUFFIX, OUTPUT_SUFFIX, PHOTO_FORMATS, RAW_SUFFIXES, get_path_key

KEY_BYTES = 8
PHOTO_SUFFIXES = (*PHOTO_FORMATS, *RAW_SUFFIXES)


class PhotoRegistry:
    """The open photos. The browser refers to a photo by an opaque key, and never by a path.

    A key stays the same across a restart: it identifies an input's path, or an upload's name and
    content.

    Args:
        inputs: Files and directories, as for `dehaze`. Videos and saved masks are ignored.
        output_directory: Where results are saved, or None for the default of `dehaze`.
        upload_directory: An existing directory in which uploads are stored.

    Attributes:
        jobs: The job of each photo by its key, with the inputs in natural order, then the uploads.
        removed_keys: The photos that the user has removed from the film strip.
        set_key: The key of the photos as one set, for --together.
        problems: Messages about the inputs that were rejected.
    """

    def __init__(
        self, inputs: Sequence[Path], output_directory: Path | None, upload_directory: Path
    ) -> None:
        self.inputs = [path.absolute() for path in inputs]
        self.output_directory = output_directory.absolute() if output_directory else None
        self._upload_directory = upload_directory
        plan = self._plan_jobs(overwrite=False)
        self.problems = plan.problems
        photo_jobs = [job for job in plan.jobs if not (job.is_video or _is_mask_path(job.source))]
        self.jobs = {
            _compute_key(job.source): job for job in sorted(photo_jobs, key=get_frame_sort_key)
        }
        self.removed_keys: set[str] = set()
        # Uploads alone are no lasting set: those of the next run are probably unrelated.
        self.set_key = _compute_key("set", *self.inputs) if inputs else secrets.token_hex(KEY_BYTES)
        self._upload_jobs: list[Job] = []
        self._reserved_path_keys = {
            get_path_key(path) for job in plan.jobs for path in (job.source, job.target)
        }
        self._lock = threading.Lock()

    def add_upload(self, file_name: str, content: IO[bytes], mtime: float | None = None) -> str:
        """Store an upload unless it is open already, and return its key.

        `mtime` is the modification time of the user's file, in seconds, which its result keeps.
        """
        file_name = PureWindowsPath(file_name).name  # This splits at slashes and at backslashes.
        if Path(file_name).suffix.lower() not in PHOTO_SUFFIXES or "\0" in file_name:
            raise DehazingError(
                f"{file_name} is not a JPEG, PNG, TIFF, WebP, AVIF, HEIC, JPEG XL or RAW photo"
            )
        path = Path(tempfile.mkdtemp(dir=self._upload_directory)) / file_name
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
        if mtime is not None:
            os.utime(path, (mtime, mtime))
        (job,) = plan_jobs([path], None).jobs
        key = _compute_key(file_name, compute_file_digest(path))
        with self._lock:
            if key in self.jobs:
                shutil.rmtree(path.parent)
            else:
                job = dataclasses.replace(job, target=self._reserve_upload_target(job))
                self._upload_jobs.append(job)
                self.jobs = self.jobs | {key: job}  # A copy, since other threads iterate over it.
        self.set_removed(key, False)
        return key

    def set_removed(self, key: str, is_removed: bool) -> None:
        """Remove a photo from the film strip, or restore it. Its file is never overwritten."""
        if is_removed:
            self.removed_keys.add(key)
        else:
            self.removed_keys.discard(key)

    def get_job(self, key: str) -> Job:
        """Return the job of a photo, or raise DehazingError."""
        if key not in self.jobs:
            raise DehazingError("this photo is not open; reload the page")
        return self.jobs[key]

    def get_open_jobs(self) -> dict[str, Job]:
        """Return the jobs of the photos that were not removed, by key."""
        return {key: job for key, job in self.jobs.items() if key not in self.removed_keys}

    def get_safe_jobs(self, overwrite: bool) -> dict[str, Job]:
        """Return the jobs, uploads included, that `dehaze` would accept now, by their keys."""
        with self._lock:
            accepted_jobs = set(self._plan_jobs(overwrite, self._upload_jobs).jobs)
            return {key: job for key, job in self.jobs.items() if job in accepted_jobs}

    def get_version(self, key: str) -> str:
        """Return a value that changes whenever the photo's content does."""
        job = self.get_job(key)
        return key if self.is_upload(job) else get_file_version(job.source)

    def compute_set_version(self) -> str:
        """Return a value that changes whenever a photo is added, removed or edited."""
        return combine_digests(f"{key} {self.get_version(key)}" for key in self.get_open_jobs())

    def is_upload(self, job: Job) -> bool:
        """Return True if the source of `job` was uploaded."""
        return job.source.is_relative_to(self._upload_directory)

    def hide_temporary_paths(self, message: str) -> str:
        """Return `message` with only the name of each upload, whose path means nothing to users."""
        return re.sub(rf"{re.escape(str(self._upload_directory))}[/\\]\w+[/\\]", "", message)

    def _plan_jobs(self, overwrite: bool, upload_jobs: Sequence[Job] = ()) -> Plan:
        return plan_jobs(
            self.inputs,
            self.output_directory,
            overwrite=overwrite,
            output_is_directory=True,
            additional_jobs=upload_jobs,
        )

    def _reserve_upload_target(self, job: Job) -> Path:
        """Return NAME_dehazed, or NAME_2_dehazed and so on if another job reads or writes that."""
        # A browser does not send an upload's directory.
        target = (self.output_directory or Path.cwd()) / job.target.name
        counter = itertools.count(2)
        while get_path_key(target) in self._reserved_path_keys:
            target = target.with_stem(f"{job.source.stem}_{next(counter)}{OUTPUT_SUFFIX}")
        self._reserved_path_keys.add(get_path_key(target))
        return target


def get_mask_path(job: Job) -> Path:
    """Return the path at which the mask of `job` is saved, beside its result."""
    return job.target.with_name(job.target.name + MASK_SUFFIX)


def get_file_version(path: Path) -> str:
    """Return a value that changes whenever the file does, or "" if it cannot be accessed."""
    try:
        status = path.stat()
    except OSError:
        return ""
    # Some editors restore the modification time, and so does `dehaze` for its outputs.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _is_mask_path(path: Path) -> bool:
    result_name = path.name.removesuffix(MASK_SUFFIX)
    return result_name != path.name and Path(result_name).suffix.lower() in PHOTO_FORMATS


def _compute_key(*parts: str | Path) -> str:
    return hashlib.blake2b(b"\0".join(map(os.fsencode, parts)), digest_size=KEY_BYTES).hexdigest()
