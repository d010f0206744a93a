"""Reports each file of a run as it finishes: messages, progress, totals and the JSON log."""

import collections
import contextlib
import enum
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from dehazing.batch.executor import JobOutcome, JobResult
from dehazing.batch.jobs import Job, Problem, SkippedFile
from dehazing.batch.naming import READABLE_SUFFIXES
from dehazing.errors import DehazingError

LOG_PREFIX = b'{"source": '
LOG_DECIMALS = 4


class Status(enum.StrEnum):
    """What became of a file. The values are those of the log."""

    DEHAZED = enum.auto()
    ALREADY_CLEAR = enum.auto()
    UP_TO_DATE = enum.auto()
    FAILED = enum.auto()
    SKIPPED = enum.auto()


class RunReport:
    """Keeps totals instead of outcomes, so that its memory does not grow with the file count.

    Args:
        log: Receives a JSON line for each file.
        lists_skipped: Whether to print each skipped file.

    Attributes:
        status_counts: The number of files with each status.
        last_result: The job that finished last, with its outcome.
    """

    def __init__(self, log: TextIO | None, lists_skipped: bool) -> None:
        self.status_counts: collections.Counter[Status] = collections.Counter()
        self.last_result: JobResult | None = None
        self._dropped_counts: collections.Counter[str] = collections.Counter()
        self._log = log
        self._stdout = sys.stdout  # A Ray session redirects `sys.stdout`.
        self._lists_skipped = lists_skipped
        self._print_line: Callable[..., None] = print
        self._advance_progress: Callable[[], object] = lambda: None

    @contextlib.contextmanager
    def show_progress(self, job_count: int) -> Iterator[None]:
        """Show a progress bar during the block, if there are several jobs and a terminal."""
        if job_count <= 1 or not sys.stderr.isatty():
            yield
            return
        import tqdm  # Importing it takes a tenth of the time of one small photo.

        with tqdm.tqdm(total=job_count, unit="file") as progress:
            self._print_line = progress.write
            self._advance_progress = progress.update
            yield

    def add_outcome(self, job: Job, outcome: JobOutcome) -> None:
        """Report a job that has run."""
        self.last_result = (job, outcome)
        self._dropped_counts.update(outcome.dropped)
        self._print_messages(outcome)
        self._record_file(job.source, job.target, _get_status(outcome), outcome)
        self._advance_progress()

    def add_problem(self, problem: Problem) -> None:
        """Report a file that planning has rejected."""
        outcome = JobOutcome(error=problem.message)
        self._print_messages(outcome)
        self._record_file(problem.path, None, Status.FAILED, outcome)

    def add_skipped_file(self, skipped_file: SkippedFile) -> None:
        """Report a file that planning has skipped."""
        path, reason = skipped_file
        if self._lists_skipped:
            self._print_line(f"skipped: {path} ({reason})", file=self._stdout)
        self._record_file(path, None, Status.SKIPPED, JobOutcome(notes=[reason]))

    def print_summary(self, elapsed_seconds: float) -> None:
        """Print the totals. Scripts read the first four, so "already clear" follows those."""
        statuses = [Status.DEHAZED, Status.UP_TO_DATE, Status.FAILED, Status.SKIPPED]
        if self.status_counts[Status.ALREADY_CLEAR]:
            statuses.append(Status.ALREADY_CLEAR)
        totals = (f"{self.status_counts[status]} {status.replace('_', ' ')}" for status in statuses)
        print(f"{', '.join(totals)}, in {elapsed_seconds:.1f} s")

    def print_dropped_features(self) -> None:
        """Print one note for the features of all inputs that their outputs lack."""
        features = [
            f"{name} (in {count} of the photos)" for name, count in self._dropped_counts.items()
        ]
        if features:
            print(f"note: not carried over: {', '.join(features)}", file=sys.stderr)

    def _print_messages(self, outcome: JobOutcome) -> None:
        for note in outcome.notes:
            self._print_line(f"note: {note}", file=sys.stderr)
        if outcome.error:
            self._print_line(f"error: {outcome.error}", file=sys.stderr)

    def _record_file(
        self, source: Path, target: Path | None, status: Status, outcome: JobOutcome
    ) -> None:
        self.status_counts[status] += 1
        if self._log is None:
            return
        haze_score = outcome.haze_score
        record = {
            "source": str(source),
            "output": str(target) if target else None,
            "status": status,
            "seconds": round(outcome.elapsed_seconds, LOG_DECIMALS),
            "haze_score": None if haze_score is None else round(haze_score, LOG_DECIMALS),
            "notes": [*outcome.notes, *(f"not carried over: {name}" for name in outcome.dropped)],
            "error": outcome.error,
        }
        print(json.dumps(record), file=self._log, flush=True)


def open_log(path: Path) -> TextIO:
    """Open a new or an earlier log for appending, and raise DehazingError for any other file."""
    if path.suffix.lower() in READABLE_SUFFIXES:
        raise DehazingError(f"--log={path} is named like a photo or a video; use .jsonl")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(LOG_PREFIX)) not in (b"", LOG_PREFIX):
                raise DehazingError(f"--log={path} exists, and is not a log of dehaze")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("a", encoding="utf-8")


def _get_status(outcome: JobOutcome) -> Status:
    if outcome.error:
        return Status.FAILED
    if not outcome.written:
        return Status.UP_TO_DATE
    return Status.ALREADY_CLEAR if outcome.is_already_clear else Status.DEHAZED
