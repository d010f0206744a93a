"""Finds out whether a file has the same content as an input."""

import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

from dehazing.io.fingerprints import compute_file_digest

SAMPLE_BYTES = 4096
SCHEMA = """
CREATE TABLE inputs (path BLOB, size INTEGER, sample_hash INTEGER, digest TEXT);
CREATE INDEX inputs_by_content ON inputs (size, sample_hash, digest);
"""


class InputIndex:
    """An index of input files by content, since network file systems have no stable inodes.

    Files are compared by size, then by a sample, and only then by a digest of the whole file. Each
    level is filled on first use, so an input is read at most once in full, and usually not at all.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(SCHEMA)

    def add_input(self, path: Path, size: int) -> None:
        """Add the file at `path`, which has `size` bytes."""
        statement = "INSERT INTO inputs (path, size) VALUES (?, ?)"
        self._database.execute(statement, (os.fsencode(path), size))

    def has_identical_input(self, path: Path) -> bool:
        """Return True if `path` is an input, or an exact copy of one.

        Raises:
            OSError: `path` has the size of an input, but cannot be read.
        """
        if not path.is_file():
            return False
        values: dict[str, object] = {"size": path.stat().st_size}
        for column, compute_value in (
            ("sample_hash", _hash_sample),
            ("digest", compute_file_digest),
        ):
            if not self._find_input(values):
                return False
            self._fill_column(column, compute_value, values)
            values[column] = compute_value(path)
        return self._find_input(values) is not None

    def _fill_column(
        self, column: str, compute_value: Callable[[Path], object], values: dict[str, object]
    ) -> None:
        """Compute `column` for the inputs that have `values` and still lack it."""
        while row := self._find_input(values | {column: None}):
            row_id, encoded_path = row
            try:
                value = compute_value(Path(os.fsdecode(encoded_path)))
            except OSError:  # An unreadable input is reported by its job.
                self._database.execute("DELETE FROM inputs WHERE rowid = ?", (row_id,))
            else:
                statement = f"UPDATE inputs SET {column} = ? WHERE rowid = ?"
                self._database.execute(statement, (value, row_id))

    def _find_input(self, values: dict[str, object]) -> tuple[int, bytes] | None:
        """Return the row ID and the path of any input that has `values`, by column."""
        condition = " AND ".join(f"{column} IS :{column}" for column in values)
        query = f"SELECT rowid, path FROM inputs WHERE {condition} LIMIT 1"
        return self._database.execute(query, values).fetchone()


def _hash_sample(path: Path) -> int:
    """Hash `SAMPLE_BYTES` from the file's middle, since inputs and outputs share headers."""
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        return hash(file.read(SAMPLE_BYTES))
