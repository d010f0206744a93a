"""--together: reads every photo of a set and matches their estimates, before any is written."""

import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import tqdm

from dehazing.batch.executor import get_photo_worker_count
from dehazing.batch.jobs import Job
from dehazing.batch.settings import PhotoSet, Settings
from dehazing.errors import DehazingError
from dehazing.io.fingerprints import combine_digests, compute_file_digest
from dehazing.io.photos.reading import read_photo
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.model import Model
from dehazing.pipeline.photo_rendering import to_full_range_srgb
from dehazing.pipeline.preparation import prepare_image
from dehazing.pipeline.set_matching import PhotoFeatures, extract_features, match_estimates


class SetMember(NamedTuple):
    """A readable photo of a set, with the digest of its file."""

    job: Job
    features: PhotoFeatures
    digest: str


def match_photo_set(
    jobs: Sequence[Job], model: Model, settings: Settings
) -> tuple[list[Job], Settings]:
    """Return the jobs, and `settings` with the `photo_set` of those that are readable photos."""
    read_job = functools.partial(read_member, model=model, controls=settings.controls)
    pool = ThreadPoolExecutor(get_photo_worker_count())
    try:
        results = pool.map(read_job, jobs)
        progress = tqdm.tqdm(results, "matching", len(jobs), leave=False, disable=None)
        members = [member for member in progress if member is not None]
    finally:
        pool.shutdown(cancel_futures=True)
    if not members:
        return list(jobs), settings
    photo_set = match_members(members, settings.controls.strength)
    return list(jobs), dataclasses.replace(settings, photo_set=photo_set)


def match_members(members: Sequence[SetMember], strength: float) -> PhotoSet:
    """Return the matched estimates of `members`, of which there is at least one."""
    # The matching depends on the photos' order, which must not depend on that of the arguments.
    members = sorted(members, key=lambda member: (member.job.name, member.digest))
    estimates = match_estimates([member.features for member in members], strength)
    return PhotoSet(
        digest=combine_digests([member.digest for member in members]),
        estimates=dict(zip((member.job for member in members), estimates, strict=True)),
    )


def read_member(job: Job, model: Model, controls: Controls) -> SetMember | None:
    """Decode the job's photo and extract its features. Return None for a video or a bad file."""
    if job.is_video:
        return None
    try:
        photo = read_photo(job.source)
        prepared = prepare_image(to_full_range_srgb(photo), photo.alpha)
        features = extract_features(model.estimator, prepared, controls)
        return SetMember(job, features, compute_file_digest(job.source))
    except DehazingError, OSError, MemoryError:
        return None  # The job raises the same error when it runs, and reports it then.
