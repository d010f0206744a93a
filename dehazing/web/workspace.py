"""The objects that one run of `dehaze-ui` shares among its requests."""

from pathlib import Path

from dehazing.web.model_menu import ModelMenu
from dehazing.web.photo_registry import PhotoRegistry
from dehazing.web.preview_cache import PreviewCache
from dehazing.web.records import Records


class Workspace:
    """The open photos, with their models, previews and settings.

    Attributes:
        frame_count: The number of frames that have been requested.

    Args:
        registry: The open photos.
        default_model: The name or the path of the model that is selected at first.
        settings_path: The SQLite file in which settings persist. It is created if it is missing.

    Raises:
        DehazingError: The model or the settings file is invalid.
    """

    def __init__(self, registry: PhotoRegistry, default_model: str, settings_path: Path) -> None:
        self.registry = registry
        self.models = ModelMenu(default_model)
        self.models.load_model(default_model)
        self.previews = PreviewCache(registry, self.models)
        self.frame_count = 0
        self.records = Records(registry, self.models, settings_path)
