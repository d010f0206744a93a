"""Writes the sidecars of a job's result, and never replaces a file that `dehaze` did not write."""

import contextlib
import os
import threading
from pathlib import Path

from dehazing.batch.jobs import Job
from dehazing.errors import DehazingError, format_error
from dehazing.io.paths import copy_modification_time, get_path_key, write_atomically
from dehazing.io.sidecars.names import Sidecar, find_sidecars

# a.jpg and a.NEF share a.xmp, and so may their results.
_WRITE_LOCK = threading.Lock()


class SidecarWriter:
    """Keeps the sidecars of one result true. Create it before the result is replaced.

    A world file has no place for a fingerprint. So a file counts as an earlier run's only if it is
    exactly what the input's sidecar converts to for the earlier result.

    Args:
        job: The job.
        strip_metadata: Whether to write no sidecars, and to remove an earlier run's.
        overwrite: Whether the job will replace an existing result.
    """

    def __init__(self, job: Job, strip_metadata: bool, overwrite: bool) -> None:
        self._job = job
        self._strip_metadata = strip_metadata
        self._sidecars = find_sidecars(job.source, job.target, job.is_video)
        self._replaceable_paths = {
            sidecar.target
            for sidecar in self._sidecars
            if overwrite and self._is_earlier_output(sidecar)
        }

    def write_sidecars(self, is_new_result: bool) -> list[str]:
        """Write the sidecars that the existing result lacks, and return notes on the others."""
        if self._strip_metadata:
            for path in self._replaceable_paths:
                path.unlink(missing_ok=True)
            return []
        notes = []
        for sidecar in self._sidecars:
            if not is_new_result and os.path.lexists(sidecar.target):
                continue
            try:
                self._write_sidecar(sidecar)
            except DehazingError as error:
                notes.append(f"{sidecar.source} was not copied: {format_error(error)}")
        return notes

    def _write_sidecar(self, sidecar: Sidecar) -> None:
        content = self._convert_sidecar(sidecar)
        if content is None:
            return
        with _WRITE_LOCK:
            if os.path.lexists(sidecar.target) and sidecar.target not in self._replaceable_paths:
                if _has_content(sidecar.target, content):
                    return
                raise DehazingError(f"{sidecar.target} exists with other content, and is kept")
            with write_atomically(sidecar.target) as temporary_path:
                temporary_path.write_bytes(content)
        copy_modification_time(sidecar.source, sidecar.target)

    def _is_earlier_output(self, sidecar: Sidecar) -> bool:
        if not (self._job.target.is_file() and sidecar.target.is_file()):
            return False
        # With `a.NEF -o a.tif`, both paths name the input's a.xmp.
        if get_path_key(sidecar.source) == get_path_key(sidecar.target):
            return False
        with contextlib.suppress(DehazingError, OSError):
            content = self._convert_sidecar(sidecar)
            return content is not None and _has_content(sidecar.target, content)
        return False

    def _convert_sidecar(self, sidecar: Sidecar) -> bytes | None:
        # Most photos have no sidecar, and the XML parser is slow to import.
        from dehazing.io.sidecars.conversion import convert_sidecar

        return convert_sidecar(sidecar, self._job.source, self._job.target, self._job.is_video)


def _has_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
