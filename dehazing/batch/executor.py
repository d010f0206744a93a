"""Runs jobs: an invalid file is reported, and the other jobs continue."""

import collections
import functools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import cv2

from dehazing.batch import photo_outputs, rasters, sequences
from dehazing.batch.fingerprints import Provenance, compute_copy_marker, compute_output_fingerprint
from dehazing.batch.jobs import Job
from dehazing.batch.settings import Settings
from dehazing.batch.sidecars import SidecarWriter
from dehazing.errors import DehazingError, format_error, prefix_errors
from dehazing.io.fingerprints import compute_file_digest, has_fingerprint
from dehazing.io.paths import copy_modification_time
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.reading import read_photo
from dehazing.io.video.fingerprints import compute_damage_marker
from dehazing.models.estimator import ImageEstimator
from dehazing.pipeline.model import Model
from dehazing.pipeline.photo_rendering import PhotoResult, render_photo

MAX_CONCURRENT_PHOTOS = 3  # Codecs use one core each, but every photo in flight takes memory.
MAX_QUEUED_JOBS = 32  # Enough that one slow photo leaves no thread idle.

type JobResult = tuple[Job, JobOutcome]
type Fingerprinter = Callable[[str], bytes]  # From an output's role to its fingerprint.


class JobOutcome(NamedTuple):
    """The result of one job. With the defaults, its outputs were up to date.

    Attributes:
        written: Whether any output was written without an error.
        error: The message, if the job failed.
        notes: Messages to print for this file.
        dropped: The source's features that no output keeps. They are counted over all jobs.
        exists: Whether the error is an OutputExistsError.
        is_already_clear: Whether the photo that was written has the input's pixels.
        haze_score: From 0 to 1, if the job dehazed a still photo.
        elapsed_seconds: The job's duration.
    """

    written: bool = False
    error: str | None = None
    notes: Sequence[str] = ()
    dropped: Sequence[str] = ()
    exists: bool = False
    is_already_clear: bool = False
    haze_score: float | None = None
    elapsed_seconds: float = 0.0


class OutputExistsError(DehazingError):
    """An output's path holds a file without the expected fingerprint."""


def run_jobs(
    jobs: Sequence[Job],
    load_model: Callable[[], Model],
    get_model_digest: Callable[[], str],
    settings: Settings,
    overwrite: bool,
) -> list[JobOutcome]:
    """Return the outcomes of `execute_jobs`, in the order of `jobs`."""
    results = execute_jobs(jobs, load_model, get_model_digest, settings, overwrite)
    return [outcome for _, outcome in results]


def execute_jobs(
    jobs: Iterable[Job],
    load_model: Callable[[], Model],
    get_model_digest: Callable[[], str],
    settings: Settings,
    overwrite: bool,
) -> Generator[JobResult]:
    """Run `jobs`, and yield each with its outcome, in order. Only a few are read ahead.

    `load_model` is called while the first photos are decoded, and `get_model_digest` after that.
    With --sequence, `jobs` are in frame order, and are all read at once.
    """
    frame_jobs = []
    if settings.sequence:
        jobs = list(jobs)
        frame_jobs = [job for job in jobs if not job.is_video]
    model: Future[Model] = Future()
    executor = _JobExecutor(frame_jobs, model, get_model_digest, settings, overwrite)
    pool = ThreadPoolExecutor(1 if settings.sequence else get_photo_worker_count())
    queue: collections.deque[tuple[Job, Future[JobOutcome]]] = collections.deque()

    def drain_queue(max_length: int) -> Iterator[JobResult]:
        if not model.done():
            model.set_result(load_model())
        while len(queue) > max_length:
            job, future = queue.popleft()
            yield job, future.result()

    try:
        for job in jobs:
            if executor.needs_main_thread(job):
                yield from drain_queue(max_length=0)
                yield job, executor.run_job(job)
                continue
            queue.append((job, pool.submit(executor.run_job, job)))
            if len(queue) > MAX_QUEUED_JOBS:
                yield from drain_queue(MAX_QUEUED_JOBS)
        yield from drain_queue(max_length=0)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        model.cancel()  # Releases the workers, if the model failed to load.
        pool.shutdown()


def get_photo_worker_count() -> int:
    """Return the number of photos to process concurrently."""
    return min(MAX_CONCURRENT_PHOTOS, cv2.getNumThreads())


class _JobExecutor:
    """Writes the outputs that each job lacks."""

    def __init__(
        self,
        frame_jobs: Sequence[Job],
        model: Future[Model],
        get_model_digest: Callable[[], str],
        settings: Settings,
        overwrite: bool,
    ) -> None:
        self._model = model
        self._get_model_digest = get_model_digest
        self._settings = settings
        self._overwrite = overwrite
        self._sequences = sequences.create_sequences(frame_jobs, settings, overwrite)

    def needs_main_thread(self, job: Job) -> bool:
        """Return True for a long job that uses every core. Ctrl-C reaches only that thread."""
        try:
            return job.is_video or rasters.is_raster_job(job, self._settings)
        except DehazingError, OSError, MemoryError:
            return False  # The job raises the same error when it runs, and reports it then.

    def run_job(self, job: Job) -> JobOutcome:
        """Run `job`. An error in its files becomes the outcome; programming errors propagate."""
        start_time = time.perf_counter()
        try:
            outcome = self._write_outputs_and_sidecars(job)
        except (DehazingError, OSError) as error:
            exists = isinstance(error, OutputExistsError)
            outcome = JobOutcome(error=format_error(error), exists=exists)
        except MemoryError:
            outcome = JobOutcome(error=f"{job.source}: not enough memory")
        return outcome._replace(elapsed_seconds=time.perf_counter() - start_time)

    def _write_outputs_and_sidecars(self, job: Job) -> JobOutcome:
        sidecar_writer = SidecarWriter(job, self._settings.strip_metadata, self._overwrite)
        if job.is_video:
            outcome = self._run_video_job(job)
        elif rasters.is_raster_job(job, self._settings):
            outcome = self._run_raster_job(job)
        else:
            outcome = self._run_photo_job(job)
        if outcome.written:
            for path in job.outputs.values():
                copy_modification_time(job.source, path)
        notes = sidecar_writer.write_sidecars(is_new_result=outcome.written)
        return outcome._replace(notes=(*outcome.notes, *notes))

    def _run_photo_job(self, job: Job) -> JobOutcome:
        """Run the job of a still photo, or of a frame of --sequence."""
        sequence = self._sequences.get(sequences.get_sequence_key(job))
        # The source is hashed on first use, so that the decoding of a new photo starts at once.
        get_source_digest = functools.cache(lambda: compute_file_digest(job.source))
        history_digest = sequence.history_digest if sequence else None
        get_fingerprint = self._create_fingerprinter(job, get_source_digest, history_digest)
        if sequence is None:
            if not self._find_missing_outputs(job, get_fingerprint):
                return JobOutcome()
        elif not sequence.requires_frame(job):
            sequence.record_frame(get_source_digest())
            if self._find_missing_outputs(job, get_fingerprint):
                raise DehazingError(f"{job.target}: an output was deleted during the run; rerun it")
            return JobOutcome()

        original = read_photo(job.source)
        hazy = photo_outputs.apply_output_settings(job, original, self._settings)
        result = None
        if sequence:  # The filter needs this frame, even if its output is up to date or blocked.
            with prefix_errors(job.source):
                clear = sequence.dehaze_frame(hazy, get_source_digest(), self._model.result())
            result = PhotoResult(clear, haze_score=0.0, is_unchanged=False)
        roles = self._find_missing_outputs(job, get_fingerprint)
        if not roles:
            return JobOutcome()

        fingerprints = {role: get_fingerprint(role) for role in roles}
        if "transmission" in fingerprints:
            fingerprint = fingerprints.pop("transmission")
            photo_outputs.write_transmission(
                job, original, self._model.result(), self._settings.max_size, fingerprint
            )
        del original  # With --bit_depth, it is a second copy of the pixels.
        if not fingerprints:
            return JobOutcome(written=True, dropped=hazy.dropped)
        if result is None:
            result = self._dehaze_photo(job, hazy, in_place="compare" not in fingerprints)
        report = photo_outputs.write_results(job, hazy, result, self._settings, fingerprints)
        return JobOutcome(
            written=True,
            notes=report.notes,
            dropped=report.dropped,
            is_already_clear=result.is_unchanged,
            haze_score=None if sequence else result.haze_score,
        )

    def _dehaze_photo(self, job: Job, hazy: Photo, in_place: bool) -> PhotoResult:
        model = self._model.result()
        photo_set = self._settings.photo_set
        estimate = photo_set.estimates.get(job) if photo_set else None
        with prefix_errors(job.source):
            return render_photo(
                model,
                hazy,
                self._settings.controls,
                in_place=in_place,
                matched_estimate=estimate,
                mask=self._settings.mask_pixels,
            )

    def _run_raster_job(self, job: Job) -> JobOutcome:
        get_source_digest = functools.cache(lambda: compute_file_digest(job.source))
        get_fingerprint = self._create_fingerprinter(job, get_source_digest)
        if not self._find_missing_outputs(job, get_fingerprint):
            return JobOutcome()
        model = self._model.result()
        report = rasters.write_raster_result(job, model, self._settings, get_fingerprint("result"))
        return JobOutcome(written=True, dropped=report.dropped, haze_score=report.haze_score)

    def _run_video_job(self, job: Job) -> JobOutcome:
        source_digest = compute_file_digest(job.source)
        get_fingerprint = self._create_fingerprinter(job, lambda: source_digest)
        if not self._find_missing_outputs(job, get_fingerprint):
            return JobOutcome()
        from dehazing.io.video import transcoding  # Slow to import, and photos do not need it.

        report = transcoding.transform_video(
            job.source,
            job.target,
            functools.partial(self._settings.create_stream, self._model.result()),
            self._settings.get_video_options(),
            get_fingerprint("result"),
        )
        notes = [f"{job.target}: {note}" for note in report.notes]
        if report.is_damaged:
            error = (
                f"{job.source} is damaged or truncated; what could be decoded is in {job.target}"
            )
            return JobOutcome(error=error, notes=notes)
        return JobOutcome(written=True, notes=notes)

    def _create_fingerprinter(
        self,
        job: Job,
        get_source_digest: Callable[[], str],
        preceding_frames_digest: str | None = None,
    ) -> Fingerprinter:
        def get_fingerprint(role: str) -> bytes:
            provenance = Provenance(
                get_source_digest(),
                self._get_model_digest(),
                self._settings.native
                and isinstance(self._model.result().estimator, ImageEstimator),
                preceding_frames_digest,
            )
            return compute_output_fingerprint(job, role, self._settings, provenance)

        return get_fingerprint

    def _find_missing_outputs(self, job: Job, get_fingerprint: Fingerprinter) -> list[str]:
        """Return the roles of the outputs to write, or raise OutputExistsError."""
        roles = []
        for role, path in job.outputs.items():
            if self._overwrite or not path.exists():
                roles.append(role)
                continue
            fingerprint = get_fingerprint(role)
            if has_fingerprint(path, fingerprint):
                continue
            accepts_copy = self._settings.quality is None
            if accepts_copy and has_fingerprint(path, compute_copy_marker(fingerprint)):
                continue
            if job.is_video and has_fingerprint(path, compute_damage_marker(fingerprint)):
                roles.append(role)  # It is this job's partial output, so report the damage again.
                continue
            raise OutputExistsError(
                f"{path} exists, but was not made from {job.source} with these settings and "
                "this version; --overwrite replaces it"
            )
        return roles
