"""The entries of a plan: jobs, problems and skipped files."""

import dataclasses
import os
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from dehazing.io.paths import OTHER_VIDEO_SUFFIXES, VIDEO_FORMATS

VIDEO_SUFFIXES = frozenset({*VIDEO_FORMATS, *OTHER_VIDEO_SUFFIXES})
DIGIT_RUN = re.compile(r"(\d+)")

type Roles = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Job:
    """One input file and the outputs to write from it.

    Attributes:
        source: The input file.
        target: The output with the role "result".
        name: The path of `source` relative to its input directory, the same on every machine.
        extra_roles: The roles of a photo's other outputs: "compare", "transmission" or both.
        keeps_format: Whether to write the format detected in `source`, whatever the suffix says.
    """

    source: Path
    target: Path
    name: str
    extra_roles: Roles = ()
    keeps_format: bool = False

    @property
    def is_video(self) -> bool:
        """Whether `source` has the suffix of a video."""
        return self.source.suffix.lower() in VIDEO_SUFFIXES

    @property
    def outputs(self) -> dict[str, Path]:
        """The path of every file that the job writes, by role."""
        paths = {"result": self.target}
        if not self.is_video:
            suffixes = {"compare": self.target.suffix, "transmission": ".png"}
            for role in self.extra_roles:
                paths[role] = self.target.with_name(f"{self.target.stem}_{role}{suffixes[role]}")
        return paths


class Problem(NamedTuple):
    """A rejected input or an unreadable directory. The message names it."""

    path: Path
    message: str


class SkippedFile(NamedTuple):
    """A file that is not dehazed, which is no error."""

    path: Path
    reason: str


type PlanEntry = Job | Problem | SkippedFile


class Shard(NamedTuple):
    """One of `shard_count` disjoint subsets of the jobs. `shard_index` starts at 0."""

    shard_index: int
    shard_count: int


def get_frame_sort_key(job: Job) -> list[str | int]:
    """Return a natural sort key for the job's source, so that 9.jpg precedes 10.jpg."""
    parts = DIGIT_RUN.split(str(job.source))  # The digits are at the odd indices.
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def is_in_shard(job: Job, shard: Shard) -> bool:
    """Return True if `job` belongs to `shard`."""
    return hash_job_name(job) % shard.shard_count == shard.shard_index


def hash_job_name(job: Job) -> int:
    """Hash only `job.name`, so that adding files moves no existing job to another shard."""
    return zlib.crc32(os.fsencode(job.name))
