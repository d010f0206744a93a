"""Stores the files of a plan in a database, so that planning's memory does not grow with them."""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dehazing.batch.jobs import Job, Roles, Shard, SkippedFile, hash_job_name
from dehazing.io.paths import get_path_key

SCHEMA = """
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, is_video INTEGER, input_index INTEGER, sort_key BLOB, source BLOB,
    source_stem BLOB, target BLOB, name BLOB, name_hash INTEGER, extra_roles TEXT,
    keeps_format INTEGER, alternative_target BLOB
);
CREATE INDEX jobs_by_stem ON jobs (source_stem);
CREATE TABLE outputs (job_id INTEGER, role TEXT, path_key BLOB, PRIMARY KEY (job_id, role))
    WITHOUT ROWID;
CREATE INDEX outputs_by_key ON outputs (path_key);
CREATE TABLE skipped_files (path BLOB, reason TEXT);
CREATE TABLE visited_files (path BLOB PRIMARY KEY) WITHOUT ROWID;
"""
JOB_COLUMNS = "source, target, name, extra_roles, keeps_format"
HAS_SHARED_OUTPUT = """EXISTS (
    SELECT 1 FROM outputs AS output JOIN outputs AS other USING (path_key)
    WHERE output.job_id = jobs.id AND (other.job_id, other.role) != (output.job_id, output.role)
)"""


class StoredJob(NamedTuple):
    """A job, and whether another job has one of its outputs' paths."""

    job: Job
    has_shared_output: bool


class JobTable:
    """The candidate jobs of a run, the paths that they write, and the files without a job."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(SCHEMA)

    def add_job(self, job: Job, input_index: int, alternative_target: Path | None = None) -> None:
        """Add a job of the input with `input_index`, and a target to use if its own collides."""
        source = os.fsencode(job.source)
        row = (
            job.is_video,
            input_index,
            source.replace(os.fsencode(os.sep), b"\0"),  # Sorts by component, as paths do.
            source,
            source.removesuffix(os.fsencode(job.source.suffix)),
            os.fsencode(job.target),
            os.fsencode(job.name),
            hash_job_name(job),
            " ".join(job.extra_roles),
            job.keeps_format,
            os.fsencode(alternative_target) if alternative_target else None,
        )
        cursor = self._database.execute(f"INSERT INTO jobs VALUES (NULL{', ?' * len(row)})", row)
        self._set_outputs(cursor.lastrowid, job)

    def add_skipped_file(self, skipped_file: SkippedFile) -> None:
        """Add a file that has no job."""
        row = (os.fsencode(skipped_file.path), skipped_file.reason)
        self._database.execute("INSERT INTO skipped_files VALUES (?, ?)", row)

    def visit_file(self, real_path: Path) -> bool:
        """Return True if this is the first call with `real_path`."""
        statement = "INSERT OR IGNORE INTO visited_files VALUES (?)"
        return self._database.execute(statement, (os.fsencode(real_path),)).rowcount > 0

    def apply_alternative_targets(self) -> None:
        """Move each job whose outputs collide to its alternative target, if it has one."""
        # All are selected before any is moved, because a move resolves the other job's collision.
        self._database.execute(
            "CREATE TABLE moved_jobs AS SELECT id FROM jobs "
            f"WHERE alternative_target IS NOT NULL AND {HAS_SHARED_OUTPUT}"
        )
        self._database.execute("UPDATE jobs SET target = alternative_target WHERE id IN moved_jobs")
        query = f"SELECT id, {JOB_COLUMNS} FROM jobs WHERE id IN moved_jobs"
        for job_id, *fields in self._database.execute(query):
            self._set_outputs(job_id, _parse_job(*fields))

    def count_jobs(self, shard: Shard) -> int:
        """Return the number of jobs in `shard`."""
        query = "SELECT count(*) FROM jobs WHERE name_hash % :shard_count = :shard_index"
        return int(self._database.execute(query, shard._asdict()).fetchone()[0])

    def has_photos(self) -> bool:
        """Return True if any job is not a video's."""
        return bool(self._database.execute("SELECT 1 FROM jobs WHERE NOT is_video").fetchone())

    def is_output(self, path: Path) -> bool:
        """Return True if a job writes `path`."""
        query = "SELECT 1 FROM outputs WHERE path_key = ?"
        return bool(self._database.execute(query, (_encode_path_key(path),)).fetchone())

    def find_jobs_by_stem(self, stem: Path) -> list[Job]:
        """Return the jobs whose source is `stem` with any suffix."""
        query = f"SELECT {JOB_COLUMNS} FROM jobs WHERE source_stem = ?"
        return [_parse_job(*row) for row in self._database.execute(query, (os.fsencode(stem),))]

    def iterate_jobs(self) -> Iterator[StoredJob]:
        """Yield the photos' jobs and then the videos', each by input and then by path."""
        query = (
            f"SELECT {HAS_SHARED_OUTPUT}, {JOB_COLUMNS} FROM jobs "
            "ORDER BY is_video, input_index, sort_key"
        )
        for has_shared_output, *fields in self._database.execute(query):
            yield StoredJob(_parse_job(*fields), bool(has_shared_output))

    def iterate_skipped_files(self) -> Iterator[SkippedFile]:
        """Yield the files without a job, by path."""
        for path, reason in self._database.execute("SELECT * FROM skipped_files ORDER BY path"):
            yield SkippedFile(Path(os.fsdecode(path)), reason)

    def _set_outputs(self, job_id: int | None, job: Job) -> None:
        rows = [(job_id, role, _encode_path_key(path)) for role, path in job.outputs.items()]
        self._database.executemany("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?)", rows)


def _encode_path_key(path: Path) -> bytes:
    return get_path_key(path).encode(errors="surrogatepass")


def _parse_job(source: bytes, target: bytes, name: bytes, roles: str, keeps_format: int) -> Job:
    extra_roles: Roles = tuple(roles.split())
    source_path, target_path = Path(os.fsdecode(source)), Path(os.fsdecode(target))
    return Job(source_path, target_path, os.fsdecode(name), extra_roles, bool(keeps_format))
