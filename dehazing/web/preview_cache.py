"""Decodes photos and estimates their haze in the background, and keeps the latest few."""

import functools
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from dehazing.io.photos.reading import read_photo
from dehazing.models.estimator import HazeEstimate
from dehazing.web.model_menu import ModelMenu
from dehazing.web.photo_registry import PhotoRegistry
from dehazing.web.photo_settings import PhotoSettings
from dehazing.web.preview import Preview

if TYPE_CHECKING:
    from dehazing.web.set_matcher import SetMatcher

PREVIEW_CACHE_SIZE = 3  # Photos: the current one, the previous one and the next.
PREVIEW_THREAD_COUNT = 2  # For the current photo and the next.


class PreviewCache:
    """The previews of the photos of `registry`. A preview is dropped when its file changes."""

    def __init__(self, registry: PhotoRegistry, models: ModelMenu) -> None:
        self._registry = registry
        self._models = models
        self._executor = ThreadPoolExecutor(PREVIEW_THREAD_COUNT)
        # Futures are cached, so that concurrent requests for one photo decode it only once.
        self._get_future = functools.lru_cache(PREVIEW_CACHE_SIZE)(self._submit_preview)
        self._set_matcher: SetMatcher | None = None
        self._set_lock = threading.Lock()

    def prefetch_preview(self, key: str, model_name: str) -> Future[Preview]:
        """Start to build a preview, unless it is cached and up to date."""
        return self._get_future(key, self._registry.get_version(key), model_name)

    def load_preview(self, key: str, model_name: str) -> Preview:
        """Return a preview of the file as it is now, or raise DehazingError."""
        return self.prefetch_preview(key, model_name).result()

    def match_estimate(self, key: str, settings: PhotoSettings) -> HazeEstimate | None:
        """Return the photo's estimate under --together, or None if `settings` do not ask for it."""
        if not settings.is_together:
            return None
        from dehazing.web.set_matcher import SetMatcher  # SciPy is slow to import.

        with self._set_lock:
            self._set_matcher = self._set_matcher or SetMatcher(self._registry, self._models)
            return self._set_matcher.match_photos(settings.model_name, settings.controls).get(key)

    def _submit_preview(self, key: str, version: str, model_name: str) -> Future[Preview]:
        source = self._registry.get_job(key).source
        return self._executor.submit(
            lambda: Preview(read_photo(source), self._models.load_model(model_name).model, version)
        )
