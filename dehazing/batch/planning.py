"""Decides which files to dehaze and where to write each result, without overwriting an input."""

import contextlib
import dataclasses
import filecmp
import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from dehazing.batch import naming
from dehazing.batch.input_index import InputIndex
from dehazing.batch.job_table import JobTable
from dehazing.batch.jobs import Job, PlanEntry, Problem, Roles, Shard, SkippedFile
from dehazing.errors import DehazingError, format_error
from dehazing.io.paths import get_path_key, get_real_path, walk_files
from dehazing.io.sidecars.names import find_sidecars, remove_sidecar_suffix

SIDECAR_ARGUMENT = "sidecar argument"  # A provisional reason: it is an error if no input has it.


class PlanOptions(NamedTuple):
    """What decides a run's outputs, besides its inputs.

    Attributes:
        output: A file or a directory, or None to write beside each input.
        photo_suffix: The suffix of photos' outputs, or "" to keep their formats.
        extra_roles: The roles of the outputs to write besides "result".
        overwrite: Whether existing outputs will be replaced.
        video_suffix: The suffix of videos' outputs, or "" to keep their containers.
        output_is_directory: Whether `output` is a directory, even if it has a suffix.
        mask_path: A file that is protected as an input is, but that has no job.
        strip_metadata: Whether sidecars count as skipped, because they will not be copied.
    """

    output: Path | None = None
    photo_suffix: str = ""
    extra_roles: Roles = ()
    overwrite: bool = False
    video_suffix: str = ""
    output_is_directory: bool = False
    mask_path: Path | None = None
    strip_metadata: bool = False


@dataclasses.dataclass
class Plan:
    """The result of planning, in memory.

    Attributes:
        jobs: The jobs that are safe to run.
        problems: An error message for each rejected job and each unreadable directory.
        skipped_count: The number of files that are unsupported, hidden or earlier outputs.
    """

    jobs: list[Job] = dataclasses.field(default_factory=list)
    problems: list[str] = dataclasses.field(default_factory=list)
    skipped_count: int = 0


def plan_jobs(
    inputs: Sequence[Path],
    output: Path | None,
    *,
    overwrite: bool = False,
    output_is_directory: bool = False,
    additional_jobs: Sequence[Job] = (),
) -> Plan:
    """Return all the entries of `open_plan` at once. The arguments are its own and its options."""
    options = PlanOptions(output, overwrite=overwrite, output_is_directory=output_is_directory)
    plan = Plan()
    with open_plan(inputs, options, additional_jobs=additional_jobs) as planner:
        for entry in planner.iterate_entries():
            if isinstance(entry, Job):
                plan.jobs.append(entry)
            elif isinstance(entry, Problem):
                plan.problems.append(entry.message)
            else:
                plan.skipped_count += 1
    return plan


@contextlib.contextmanager
def open_plan(
    inputs: Sequence[Path],
    options: PlanOptions,
    listed_paths: Iterable[Path] | None = None,
    additional_jobs: Sequence[Job] = (),
) -> Iterator[Planner]:
    """Find every file, and yield a planner that streams their entries.

    Args:
        inputs: Files and directories.
        options: Where and what to write.
        listed_paths: The paths of --files_from, which keep their directories below the output.
        additional_jobs: Jobs that were planned elsewhere, and are checked along with the others.

    Raises:
        DehazingError: `options.output` is incompatible with the inputs or with `photo_suffix`.
    """
    # An unnamed database is a small cache that spills to an anonymous temporary file.
    with contextlib.closing(sqlite3.connect("")) as database:
        try:
            planner = Planner(database, options)
            planner.add_inputs(inputs, listed_paths, additional_jobs)
            yield planner
        except sqlite3.OperationalError as error:
            raise DehazingError(f"cannot write the plan's temporary file: {error}") from error


class Planner:
    """Plans in two passes, because a job is safe only if no later file conflicts with it.

    `add_inputs` stores every file in `database`, and `iterate_entries` then checks one at a time.
    """

    def __init__(self, database: sqlite3.Connection, options: PlanOptions) -> None:
        self._options = options
        self._table = JobTable(database)
        self._input_index = InputIndex(database)
        self._problems: list[Problem] = []
        self._input_count = 0
        self._mask_size: int | None = None

    def add_inputs(
        self,
        inputs: Sequence[Path],
        listed_paths: Iterable[Path] | None,
        additional_jobs: Sequence[Job],
    ) -> None:
        """Store the files of the arguments, which are those of `open_plan`. Call it only once."""
        inputs_by_real_path = {get_real_path(path): path for path in inputs}
        unique_inputs = list(inputs_by_real_path.values())
        has_single_input = len(unique_inputs) == 1 and listed_paths is None
        has_single_file = has_single_input and not unique_inputs[0].is_dir()
        if mask_path := self._options.mask_path:
            self._input_index.add_input(mask_path, mask_path.stat().st_size)
            if not has_single_file:  # A single photo may be its own mask.
                self._mask_size = mask_path.stat().st_size

        output = self._options.output
        may_be_file = output and not self._options.output_is_directory
        if output and may_be_file and naming.is_file_path(output, has_single_file):
            naming.check_output_file(output, has_single_file, self._options.photo_suffix)
            (source,) = unique_inputs
            self._add_job(Job(source, output, source.name, self._options.extra_roles))
        elif output and output.exists() and not output.is_dir():
            raise DehazingError(f"{output}: not a directory")
        else:
            for path in unique_inputs:
                self._add_argument(path, inputs_by_real_path.keys())
                self._input_count += 1
            for path in listed_paths or ():
                self._add_listed_path(path)
                self._input_count += 1
        for job in additional_jobs:
            self._add_job(job)
            self._input_count += 1
        self._table.apply_alternative_targets()

    def count_jobs(self, shard: Shard) -> int:
        """Return the number of jobs in `shard`, including those that will be rejected."""
        return self._table.count_jobs(shard)

    @property
    def has_photos(self) -> bool:
        """Whether any job is not a video's."""
        return self._table.has_photos()

    def iterate_entries(self) -> Iterator[PlanEntry]:
        """Yield an entry for each file except sidecars. Videos' jobs follow those of photos."""
        yield from self._problems
        for skipped_file in self._table.iterate_skipped_files():
            if not self._is_sidecar(skipped_file.path):
                is_argument = skipped_file.reason == SIDECAR_ARGUMENT
                yield _reject_sidecar(skipped_file.path) if is_argument else skipped_file
            elif self._options.strip_metadata:
                yield SkippedFile(skipped_file.path, "a sidecar, with --strip_metadata")
        for job, has_shared_output in self._table.iterate_jobs():
            yield self._check_job(job, has_shared_output)

    def _add_argument(self, path: Path, real_inputs: Set[Path]) -> None:
        output = self._options.output
        if path.is_dir():
            target_directory = naming.get_target_directory(path, output, len(real_inputs))
            for source in self._walk_directory(path, target_directory, real_inputs):
                name = source.relative_to(path)
                self._add_found_file(source, target_directory / name, name)
            return
        self._table.visit_file(get_real_path(path))
        if remove_sidecar_suffix(path.name) and path.is_file():  # `dehaze *` names sidecars too.
            self._table.add_skipped_file(SkippedFile(path, SIDECAR_ARGUMENT))
        else:
            self._add_source(path, naming.get_file_target(path, output), path.name)

    def _add_listed_path(self, path: Path) -> None:
        output = self._options.output
        name = naming.get_listed_name(path)
        if not path.is_dir():
            if self._table.visit_file(get_real_path(path)):
                target = output / name if output else naming.get_file_target(path, None)
                if os.path.lexists(path):
                    self._add_found_file(path, target, name)
                else:
                    self._add_job(Job(path, target, name.as_posix()))  # It is reported as missing.
            return
        target_directory = naming.get_target_directory(path, output and output / name, 1)
        # The output of `find` lists a directory and then its contents.
        for source in self._walk_directory(path, target_directory, frozenset()):
            if self._table.visit_file(get_real_path(source)):
                relative_path = source.relative_to(path)
                self._add_found_file(source, target_directory / relative_path, name / relative_path)

    def _walk_directory(
        self, directory: Path, target_directory: Path, real_inputs: Set[Path]
    ) -> Iterator[Path]:
        def add_problem(error: OSError) -> None:
            self._problems.append(Problem(Path(error.filename or directory), format_error(error)))

        output_directories = (target_directory, self._options.output or target_directory)
        return walk_files(
            directory,
            excluded=set(map(get_real_path, output_directories)),
            excluded_link_targets=real_inputs,  # Each input has a separate target directory.
            on_error=add_problem,
        )

    def _add_found_file(self, source: Path, target: Path, name: Path) -> None:
        """Add a file of a directory or of a list, which is skipped unless it is an input."""
        if reason := naming.find_skip_reason(source):
            self._table.add_skipped_file(SkippedFile(source, reason))
        else:
            self._add_source(source, target, name.as_posix())

    def _add_source(self, source: Path, target: Path, name: str) -> None:
        """Add the job for `source`. `target` still has the suffix of `source`."""
        options = self._options
        suffix = naming.choose_output_suffix(
            source.suffix, options.photo_suffix, options.video_suffix
        )
        if suffix == source.suffix:
            self._add_job(Job(source, target, name, options.extra_roles, not options.photo_suffix))
            return
        # If a.jpg and a.heic would both become a.jpg, the second becomes a.heic.jpg.
        job = Job(source, target.with_suffix(suffix), name, options.extra_roles)
        self._add_job(job, alternative_target=target.with_name(target.name + suffix))

    def _add_job(self, job: Job, alternative_target: Path | None = None) -> None:
        size = _get_file_size(job.source)
        if size is not None:
            if size == self._mask_size and self._is_mask(job.source):
                self._table.add_skipped_file(SkippedFile(job.source, "the mask"))
                return
            self._input_index.add_input(job.source, size)
        self._table.add_job(job, self._input_count, alternative_target)

    def _is_mask(self, path: Path) -> bool:
        mask_path = self._options.mask_path
        return mask_path is not None and get_path_key(path) == get_path_key(mask_path)

    def _is_sidecar(self, path: Path) -> bool:
        """Return True if `path` accompanies the source of a job."""
        base_name = remove_sidecar_suffix(path.name)
        if not base_name or base_name.startswith("."):
            return False
        base = path.with_name(base_name)
        stems = {base, base.with_suffix("")}  # `base` is the source's stem or its whole name.
        return any(
            sidecar.source.name.lower() == path.name.lower()
            for stem in stems
            for job in self._table.find_jobs_by_stem(stem)
            for sidecar in find_sidecars(job.source, job.target, job.is_video)
        )

    def _check_job(self, job: Job, has_shared_output: bool) -> PlanEntry:
        """Return `job`, unless it would overwrite an input or another job's output."""
        # On a second run of `dehaze *.jpg`, the inputs include the outputs of the first run.
        if naming.has_output_name(job.source) and self._table.is_output(job.source):
            return SkippedFile(job.source, naming.EARLIER_OUTPUT)
        if not job.source.is_file():
            return Problem(job.source, f"{job.source}: no such file")
        try:
            overwritten_input = self._find_overwritten_input(job)
        except OSError as error:
            return Problem(job.source, format_error(error))
        if overwritten_input:
            message = f"{overwritten_input}: an input, or a copy of one, is never overwritten"
            return Problem(job.source, message)
        if has_shared_output:
            message = f"{job.source}: another input would also become {job.target}"
            return Problem(job.source, message)
        return job

    def _find_overwritten_input(self, job: Job) -> Path | None:
        """Return the first of the job's outputs that is an input or a copy of one."""
        # Without --overwrite, an earlier output among the inputs is safe: its fingerprint is
        # checked, and the job remains part of its --sequence or --together set.
        allows_other_inputs = naming.has_output_name(job.target) and not self._options.overwrite
        for path in job.outputs.values():
            if self._input_index.has_identical_input(path) and (
                not allows_other_inputs or filecmp.cmp(path, job.source, shallow=False)
            ):
                return path
        return None


def _get_file_size(path: Path) -> int | None:
    """Return the size in bytes, or None unless `path` is a regular file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _reject_sidecar(path: Path) -> Problem:
    return Problem(path, f"{path}: not a photo or a video, nor the sidecar of an input")
