"""Runs jobs as Ray tasks, on workers that see the same files at the same paths."""

import collections
import dataclasses
import functools
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dehazing.batch import sequences
from dehazing.batch.executor import JobOutcome, JobResult, run_jobs
from dehazing.batch.jobs import Job
from dehazing.batch.ray_session import open_ray_session
from dehazing.batch.settings import PhotoSet, Settings
from dehazing.errors import DehazingError
from dehazing.models.model_files import compute_model_digest, list_model_names
from dehazing.pipeline.model import Model, load
from dehazing.version import VERSION

if TYPE_CHECKING:
    from ray import ObjectRef

MAX_RETRIES = 3  # After a worker or its node dies. An error in a file is not retried.
TASKS_PER_CPU = 2  # One runs, and the next is ready.
RESIZE_INTERVAL_TASKS = 64  # How often the cluster's CPUs are counted, since it may autoscale.


class ModelSpec(NamedTuple):
    """The model that each worker must load.

    Attributes:
        name_or_path: A shipped model's name, or an absolute path.
        native: The value of --native.
        digest: The result of `compute_model_digest` on the driver.
        version: The driver's version of this package.
    """

    name_or_path: str
    native: bool
    digest: str
    version: str


def execute_jobs_on_cluster(
    address: str,
    jobs: Iterable[Job],
    model_name: str,
    model_digest: str,
    settings: Settings,
    overwrite: bool,
) -> Generator[JobResult]:
    """Run `jobs` on the cluster at `address`, and yield each with its outcome as it finishes.

    Raises:
        DehazingError: The cluster is unreachable, or a worker has another model or version.
    """
    if model_name not in list_model_names():
        model_name = str(Path(model_name).expanduser().absolute())
    model_spec = ModelSpec(model_name, settings.native, model_digest, VERSION)
    with open_ray_session(address):
        import ray

        task = ray.remote(num_cpus=1, max_retries=MAX_RETRIES)(_run_task)
        # A mask is sent to each node once, and a set's estimates only with their own jobs.
        settings_reference = ray.put(dataclasses.replace(settings, photo_set=None))
        pending_tasks: dict[ObjectRef, list[Job]] = {}
        for index, task_jobs in enumerate(_group_jobs(jobs, settings)):
            if index % RESIZE_INTERVAL_TASKS == 0:
                cpu_count = max(1, int(ray.cluster_resources().get("CPU", 0)))
            yield from _collect_results(pending_tasks, max_pending=TASKS_PER_CPU * cpu_count - 1)
            reference = task.remote(
                list(map(_make_absolute, task_jobs)),
                model_spec,
                settings_reference,
                _select_estimates(settings.photo_set, task_jobs),
                overwrite,
            )
            pending_tasks[reference] = task_jobs
        yield from _collect_results(pending_tasks, max_pending=0)


def _group_jobs(jobs: Iterable[Job], settings: Settings) -> Iterator[list[Job]]:
    """Yield the jobs of each task: one file, or all the frames of a sequence."""
    frames_by_sequence = collections.defaultdict(list)
    for job in jobs:
        if settings.sequence and not job.is_video:
            frames_by_sequence[sequences.get_sequence_key(job)].append(job)
        else:
            yield [job]
    yield from frames_by_sequence.values()


def _make_absolute(job: Job) -> Job:
    """Return `job` for a worker, which has another working directory."""
    return dataclasses.replace(job, source=job.source.absolute(), target=job.target.absolute())


def _select_estimates(photo_set: PhotoSet | None, jobs: list[Job]) -> PhotoSet | None:
    if photo_set is None:
        return None
    estimates = {
        _make_absolute(job): photo_set.estimates[job] for job in jobs if job in photo_set.estimates
    }
    return photo_set._replace(estimates=estimates)


def _collect_results(
    pending_tasks: dict[ObjectRef, list[Job]], max_pending: int
) -> Iterator[JobResult]:
    """Remove tasks from `pending_tasks` as they finish, until at most `max_pending` remain."""
    import ray
    from ray.exceptions import RayError, RayTaskError

    while len(pending_tasks) > max_pending:
        (reference,), _ = ray.wait(list(pending_tasks))
        jobs = pending_tasks.pop(reference)
        try:
            outcomes = ray.get(reference)
        except RayTaskError as error:
            raise DehazingError(f"a worker failed: {error.cause}") from error
        except RayError as error:
            cause = f"its worker died {MAX_RETRIES + 1} times ({type(error).__name__})"
            outcomes = [JobOutcome(error=f"{job.source}: {cause}") for job in jobs]
        yield from zip(jobs, outcomes, strict=True)


def _run_task(
    jobs: list[Job],
    model_spec: ModelSpec,
    settings: Settings,
    photo_set: PhotoSet | None,
    overwrite: bool,
) -> list[JobOutcome]:
    """Run `jobs` in a worker process, with the code that a plain run uses."""
    model = _load_worker_model(model_spec)
    settings = dataclasses.replace(settings, photo_set=photo_set)
    return run_jobs(jobs, lambda: model, lambda: model_spec.digest, settings, overwrite)


@functools.cache
def _load_worker_model(model_spec: ModelSpec) -> Model:
    """Load the model once in each worker process, with one thread, as its task has one CPU."""
    if model_spec.version != VERSION:
        raise DehazingError(f"it has dehazing {VERSION}, and the driver has {model_spec.version}")
    if compute_model_digest(model_spec.name_or_path) != model_spec.digest:
        raise DehazingError(f"its {model_spec.name_or_path} differs from the driver's")
    return load(model_spec.name_or_path, native=model_spec.native, threads=1)
