"""The web UI's request handlers. Each reads its arguments from Flask's current request."""

import math
import threading
from collections.abc import Collection, Mapping
from http import HTTPStatus
from typing import Any

import cv2
import flask
from flask import request

from dehazing.io.paths import OUTPUT_STEM_PATTERN, SYSTEM_DIRECTORY_PATTERN
from dehazing.io.photos.reading import read_photo
from dehazing.pipeline.controls import SLIDER_CONTROLS
from dehazing.web.frames import parse_frame_request, parse_point, render_frame
from dehazing.web.photo_registry import PHOTO_SUFFIXES
from dehazing.web.photo_settings import JsonObject, PhotoSettings, parse_settings
from dehazing.web.preview import make_thumbnail
from dehazing.web.saving import SaveProgress, SaveTask
from dehazing.web.workspace import Workspace

MAX_UPLOAD_BYTES = 500_000_000
MAX_MTIME_SECONDS = 1 << 33
# The stems of files, and the names of directories, that are skipped in a dropped directory.
SKIPPED_NAME_PATTERN = rf"^\.|{OUTPUT_STEM_PATTERN.pattern}|^({SYSTEM_DIRECTORY_PATTERN.pattern})$"
# Haze, then colour, then tone. A control that is not listed here follows them.
SLIDER_ORDER = ("strength", "distance", "neutral", "keep_hue", "exposure", "brighten")


class Routes:
    """The handlers for the photos of `workspace`. `parse_settings` defines a photo's settings."""

    def __init__(self, workspace: Workspace) -> None:
        self.registry = workspace.registry
        self._workspace = workspace
        self._records = workspace.records
        self._save_tasks: dict[str, SaveTask] = {}  # Only one runs at a time.
        self._save_lock = threading.Lock()

    def get_config(self) -> JsonObject:
        """Return what the browser needs at startup: models, controls and limits."""
        metadata_by_name = {control.name: control.metadata for control in SLIDER_CONTROLS}
        slider_names = dict.fromkeys([*SLIDER_ORDER, *metadata_by_name])
        running_task = self._find_running_task()
        return {
            "models": self._workspace.models.names,
            "defaults": self._records.defaults,
            "sliders": [{"name": name, **metadata_by_name[name]} for name in slider_names],
            "setKey": self.registry.set_key,
            "problems": self.registry.problems,
            "maxUploadBytes": MAX_UPLOAD_BYTES,
            "photoSuffixes": PHOTO_SUFFIXES,
            "skippedNamePattern": SKIPPED_NAME_PATTERN,
            "runningSaveId": running_task.id if running_task else None,
        }

    def get_state(self) -> JsonObject:
        """Return the photos and their records, as they are now."""
        return {
            "revision": self._records.revision,  # First, so that it is never newer than the rest.
            "photos": self._describe_photos(self.registry.jobs),
            "records": self._records.read_records(),
            "setVersion": self.registry.compute_set_version(),
        }

    def get_revision(self) -> JsonObject:
        """Return the records' revision, and the photo that the optional parameter "key" names."""
        key = request.args.get("key")
        photo = self._describe_photos([key])[0] if key else None
        return {"revision": self._records.revision, "photo": photo}

    def update_records(self) -> JsonObject:
        """Store the JSON body {key: {name: value}}, and return the new revision."""
        return {"revision": self._records.update_records(_get_json_body())}

    def upload_photo(self) -> JsonObject:
        """Add the body as a photo, with the parameters "name" and, optionally, "mtime"."""
        mtime = request.args.get("mtime", math.nan, type=float)
        key = self.registry.add_upload(
            request.args["name"], request.stream, mtime if 0 <= mtime < MAX_MTIME_SECONDS else None
        )
        self._records.increment_revision()
        return {"key": key}

    def get_thumbnail(self, key: str) -> flask.Response:
        """Return a small JPEG of the hazy photo."""
        thumbnail = make_thumbnail(read_photo(self.registry.get_job(key).source))
        _, content = cv2.imencode(".jpg", cv2.cvtColor(thumbnail, cv2.COLOR_RGB2BGR))
        return flask.Response(content.tobytes(), mimetype="image/jpeg")

    def prefetch_photo(self, key: str) -> JsonObject:
        """Start to load a photo for the settings in the JSON body."""
        settings = self._parse_settings(_get_json_body())
        self._workspace.previews.prefetch_preview(key, settings.model_name)
        return {}

    def render_frame(self, key: str) -> flask.Response:
        """Return the `Frame` for the `FrameRequest` in the JSON body."""
        frame_request = parse_frame_request(self._workspace, _get_json_body())
        frame = render_frame(self._workspace, key, frame_request)
        return flask.Response(frame.to_bytes(), mimetype="application/octet-stream")

    def pick_colour(self, key: str) -> JsonObject:
        """Return the hazy photo's colour as RRGGBB, for the JSON body {"settings", "point"}."""
        body = _get_json_body()
        settings = self._parse_settings(body.get("settings"))
        preview = self._workspace.previews.load_preview(key, settings.model_name)
        return {"colour": preview.pick_colour(*parse_point(body.get("point")))}

    def start_saving(self) -> SaveProgress:
        """Start a SaveTask for the JSON body {"photos": {key: settings}}."""
        values_by_key = _get_json_body().get("photos")
        if not isinstance(values_by_key, dict):
            flask.abort(HTTPStatus.BAD_REQUEST, '"photos" must map photo keys to settings.')
        settings_by_key = {}
        for key, values in values_by_key.items():
            self.registry.get_job(key)
            settings_by_key[key] = self._parse_settings(values)
        with self._save_lock:
            self._require_no_running_task()
            task = SaveTask(self._workspace, settings_by_key)
            self._save_tasks = self._save_tasks | {task.id: task}
        return task.get_progress()

    def get_save_progress(self, task_id: str) -> SaveProgress:
        """Return a SaveTask's progress."""
        return self._get_task(task_id).get_progress()

    def replace_files(self, task_id: str) -> SaveProgress:
        """Have a SaveTask replace the files that it has reported as existing."""
        with self._save_lock:
            self._require_no_running_task()
            self._get_task(task_id).replace_existing_files()
        return self.get_save_progress(task_id)

    def cancel_saving(self, task_id: str) -> SaveProgress:
        """Cancel a SaveTask, and return its progress."""
        self._get_task(task_id).cancel()
        return self.get_save_progress(task_id)

    def stop_saving(self) -> None:
        """Cancel a running SaveTask, and wait for the photos in progress.

        They could not finish during the interpreter's shutdown, which starts no new threads.
        """
        if task := self._find_running_task():
            task.cancel()
            task.wait_until_finished()

    def _describe_photos(self, keys: Collection[str]) -> list[JsonObject]:
        saved_settings_by_key = self._records.find_saved_settings(keys)
        return [
            {
                "key": key,
                "name": self.registry.get_job(key).name,
                "version": self.registry.get_version(key),
                "savedSettings": saved_settings_by_key.get(key),
            }
            for key in keys
        ]

    def _parse_settings(self, values: object) -> PhotoSettings:
        return parse_settings(values, self._workspace.models.names)

    def _get_task(self, task_id: str) -> SaveTask:
        if task_id not in self._save_tasks:
            flask.abort(HTTPStatus.NOT_FOUND, "There is no such save task.")
        return self._save_tasks[task_id]

    def _find_running_task(self) -> SaveTask | None:
        return next((task for task in self._save_tasks.values() if task.is_running), None)

    def _require_no_running_task(self) -> None:
        if self._find_running_task():
            message = "Wait for the photos that are being saved, or cancel them."
            flask.abort(HTTPStatus.CONFLICT, message)


def _get_json_body() -> Mapping[str, Any]:
    body = request.get_json()
    if not isinstance(body, dict):
        flask.abort(HTTPStatus.BAD_REQUEST, "The body must be a JSON object.")
    return body
