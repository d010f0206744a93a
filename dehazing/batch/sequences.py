"""--sequence: filters photos over time, so that a resumed run equals an uninterrupted one."""

import collections
from collections.abc import Iterable
from pathlib import Path

from dehazing.batch.jobs import Job
from dehazing.batch.settings import Settings
from dehazing.io.fingerprints import combine_digests
from dehazing.io.photos.bit_depth import estimate_unused_bits
from dehazing.io.photos.photo import Photo
from dehazing.pipeline.model import Model
from dehazing.pipeline.photo_rendering import render_photo_frame
from dehazing.pipeline.stream import Stream

type SequenceKey = tuple[Path, str]
type ColourKey = tuple[bytes, tuple[int, int] | None]  # An ICC profile and HDR's CICP codes.


class FrameSequence:
    """The photos of one directory that have one suffix. It must receive all, in frame order.

    A frame's result depends on all the frames before it. So every frame up to the last missing
    output goes through the temporal filter, even if its output exists.

    Attributes:
        history_digest: Identifies the frames so far, without those that could not be dehazed.
    """

    def __init__(self, jobs: Iterable[Job], settings: Settings, overwrite: bool) -> None:
        self._settings = settings
        self._streams: dict[ColourKey, Stream] = {}
        self._unused_bits: int | None = None
        self.history_digest = ""
        required_jobs = list(jobs)
        while required_jobs and not overwrite and _has_all_outputs(required_jobs[-1]):
            required_jobs.pop()
        self._required_sources = {job.source for job in required_jobs}

    def requires_frame(self, job: Job) -> bool:
        """Return True if `job` must go to `dehaze_frame`, or False if to `record_frame`."""
        return job.source in self._required_sources

    def dehaze_frame(self, hazy: Photo, source_digest: str, model: Model) -> Photo:
        """Return the dehazed frame, and add it to the history."""
        colour_key = (hazy.metadata.icc, hazy.metadata.hdr_cicp)
        if colour_key not in self._streams:
            self._streams[colour_key] = self._settings.create_stream(model, hazy.get_colour_space())
        stream = self._streams[colour_key]
        # The range only widens, so that a darker frame is not mistaken for one with fewer bits.
        unused_bits = estimate_unused_bits(hazy)
        if self._unused_bits is None or unused_bits < self._unused_bits:
            self._unused_bits = unused_bits
        clear = render_photo_frame(stream, hazy, self._unused_bits)
        self.record_frame(source_digest)
        return clear

    def record_frame(self, source_digest: str) -> None:
        """Add a frame to the history without filtering it."""
        self.history_digest = combine_digests([self.history_digest, source_digest])


def create_sequences(
    jobs: Iterable[Job], settings: Settings, overwrite: bool
) -> dict[SequenceKey, FrameSequence]:
    """Split the photos' `jobs`, which are in frame order, by `get_sequence_key`."""
    jobs_by_key = collections.defaultdict(list)
    for job in jobs:
        jobs_by_key[get_sequence_key(job)].append(job)
    return {key: FrameSequence(frames, settings, overwrite) for key, frames in jobs_by_key.items()}


def get_sequence_key(job: Job) -> SequenceKey:
    """Return the source's directory and lower-case suffix, which the frames of a sequence share."""
    return job.source.parent, job.source.suffix.lower()


def _has_all_outputs(job: Job) -> bool:
    return all(path.exists() for path in job.outputs.values())
