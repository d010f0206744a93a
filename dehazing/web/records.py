"""What the web UI remembers about the open photos: their settings, and their saved results."""

import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from dehazing.errors import DehazingError
from dehazing.web.model_menu import ModelMenu
from dehazing.web.photo_registry import PhotoRegistry, get_file_version, get_mask_path
from dehazing.web.photo_settings import (
    JsonObject,
    PhotoSettings,
    get_default_values,
    parse_settings,
)
from dehazing.web.record_store import RecordStore

SAVED_KEY_PREFIX = "saved "


class InputVersions(NamedTuple):
    """What a result is made from, besides its settings. `photo_set` is "" without --together."""

    photo: str
    photo_set: str
    model_digest: str


class Records:
    """The records of the photos of `registry`, and of their set.

    A record holds those settings that were changed, and "removed" if the photo was removed from the
    film strip. That value alone does not persist across a restart.

    Attributes:
        defaults: The values of a record that were never changed.
        revision: It increases by 1 with each change, by which other tabs notice it.
    """

    def __init__(self, registry: PhotoRegistry, models: ModelMenu, path: Path) -> None:
        self._registry = registry
        self._models = models
        self._store = RecordStore(path)
        self._lock = threading.Lock()
        self.defaults = get_default_values(models.default_name) | {"removed": False}
        self.revision = 0

    def increment_revision(self) -> int:
        """Announce a change, and return the new revision."""
        with self._lock:
            self.revision += 1
            return self.revision

    def read_records(self) -> dict[str, JsonObject]:
        """Return the records that are not empty, by key."""
        records = self._store.read_records([self._registry.set_key, *self._registry.jobs])
        for record in records.values():
            if record.get("model") not in self._models.names:  # An earlier --model.
                record.pop("model", None)
        for key in list(self._registry.removed_keys):
            records.setdefault(key, {})["removed"] = True
        return records

    def update_records(self, changes: Mapping[str, object]) -> int:
        """Validate and store the values in `changes`, by key, and return the new revision."""
        settings_by_key = {key: self._validate_change(key, changes[key]) for key in changes}
        removals = {key: values.pop("removed", None) for key, values in settings_by_key.items()}
        self._store.update_records(settings_by_key)
        for key, is_removed in removals.items():
            if is_removed is not None:
                self._registry.set_removed(key, is_removed is True)
        return self.increment_revision()

    def record_result(self, key: str, settings: PhotoSettings, inputs: InputVersions) -> None:
        """Remember that the photo's output files now hold its result for these arguments."""
        record = {
            "settings": settings.values,
            "inputs": inputs,
            "outputs": self._describe_outputs(key, has_mask=bool(settings.mask)),
        }
        self._store.update_records({SAVED_KEY_PREFIX + key: record})
        self.increment_revision()

    def find_saved_settings(self, keys: Iterable[str]) -> dict[str, JsonObject]:
        """Return, by key, the settings of the results whose inputs and files are unchanged."""
        records = self._store.read_records(SAVED_KEY_PREFIX + key for key in keys)
        has_set = any(record["settings"]["together"] for record in records.values())
        set_version = self._registry.compute_set_version() if has_set else ""
        settings_by_key = {}
        for record_key, record in records.items():
            key = record_key.removeprefix(SAVED_KEY_PREFIX)
            settings = record["settings"]
            if settings["model"] not in self._models.names:
                continue
            inputs = InputVersions(
                self._registry.get_version(key),
                set_version if settings["together"] else "",
                self._models.get_digest(settings["model"]),
            )
            outputs = self._describe_outputs(key, has_mask=bool(settings["mask"]))
            if record["inputs"] == list(inputs) and record["outputs"] == outputs:
                settings_by_key[key] = settings
        return settings_by_key

    def _validate_change(self, key: str, values: object) -> JsonObject:
        if key != self._registry.set_key:
            self._registry.get_job(key)
        if not isinstance(values, dict) or not values.keys() <= self.defaults.keys():
            raise DehazingError(f"a record may hold only {', '.join(self.defaults)}")
        parse_settings(self.defaults | values, self._models.names)
        return dict(values)

    def _describe_outputs(self, key: str, has_mask: bool) -> dict[str, str]:
        job = self._registry.get_job(key)
        paths = [job.target, get_mask_path(job)] if has_mask else [job.target]
        return {str(path): get_file_version(path) for path in paths}
