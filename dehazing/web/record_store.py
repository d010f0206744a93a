"""Stores the web UI's settings in an SQLite file, which every tab and every server shares."""

import contextlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dehazing.errors import DehazingError

PRIVATE_DIRECTORY_MODE = 0o700
SCHEMA = "CREATE TABLE IF NOT EXISTS records (key, name, value, PRIMARY KEY (key, name))"


class RecordStore:
    """Maps keys to records, which map names to JSON values. It is thread-safe.

    Each value is a row, so that writing one never overwrites the record's others.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        path.parent.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
        with self._open_transaction() as connection:
            connection.execute(SCHEMA)

    def read_records(self, keys: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Return the records of those `keys` that have one."""
        query = "SELECT * FROM records WHERE key IN (SELECT value FROM json_each(?))"
        records: dict[str, dict[str, Any]] = {}
        with self._open_transaction() as connection:
            for key, name, value in connection.execute(query, [json.dumps(list(keys))]):
                records.setdefault(key, {})[name] = json.loads(value)
        return records

    def update_records(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Set the values that `changes` names, by key, in one transaction."""
        rows = [
            (key, name, json.dumps(value))
            for key, values in changes.items()
            for name, value in values.items()
        ]
        with self._open_transaction() as connection:
            connection.executemany("REPLACE INTO records VALUES (?, ?, ?)", rows)

    @contextlib.contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, contextlib.closing(sqlite3.connect(self._path)) as connection:
                yield connection
                connection.commit()
        except sqlite3.DatabaseError as error:
            raise DehazingError(f"{self._path}: {error}; set another --settings_file") from error
