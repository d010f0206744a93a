"""Previews --together: matches the open photos again after each change, without decoding them."""

import functools
from concurrent.futures import ThreadPoolExecutor

from dehazing.batch.executor import get_photo_worker_count
from dehazing.batch.photo_sets import SetMember, match_members, read_member
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.controls import Controls, apply_controls
from dehazing.pipeline.preparation import PreparedImage
from dehazing.web.model_menu import ModelMenu
from dehazing.web.photo_registry import PhotoRegistry


class SetMatcher:
    """Matches the open photos of `registry`, as `match_photo_set` does. It is not thread-safe."""

    def __init__(self, registry: PhotoRegistry, models: ModelMenu) -> None:
        self._registry = registry
        self._models = models
        self._members: dict[tuple[str, str, str], SetMember | None] = {}
        self._get_estimates = functools.lru_cache(1)(self._compute_estimates)

    def match_photos(self, model_name: str, controls: Controls) -> dict[str, HazeEstimate]:
        """Return the matched estimate of each open photo that can be read, by key."""
        # The other controls are applied after the matching.
        field_controls = Controls(strength=controls.strength, distance=controls.distance)
        return self._get_estimates(self._registry.compute_set_version(), model_name, field_controls)

    def _compute_estimates(
        self, set_version: str, model_name: str, controls: Controls
    ) -> dict[str, HazeEstimate]:
        """Match the photos. `set_version` serves only as part of the cache key."""
        members = {
            key: _apply_controls(member, controls)
            for key, member in self._load_members(model_name).items()
        }
        if not members:
            return {}
        estimates = match_members(list(members.values()), controls.strength).estimates
        return {key: estimates[member.job] for key, member in members.items()}

    def _load_members(self, model_name: str) -> dict[str, SetMember]:
        """Return the readable photos by key. Only those that are new or changed are decoded."""
        model = self._models.load_model(model_name).model
        jobs = self._registry.get_open_jobs()
        cache_keys = [(key, self._registry.get_version(key), model_name) for key in jobs]

        def load_member(cache_key: tuple[str, str, str]) -> SetMember | None:
            if cache_key in self._members:
                return self._members[cache_key]
            return read_member(jobs[cache_key[0]], model, Controls())

        with ThreadPoolExecutor(get_photo_worker_count()) as pool:
            members = list(pool.map(load_member, cache_keys))
        self._members = dict(zip(cache_keys, members, strict=True))
        return {key: member for key, member in zip(jobs, members, strict=True) if member}


def _apply_controls(member: SetMember, controls: Controls) -> SetMember:
    """Return `member`, which was read with the default controls, as if read with `controls`."""
    features = member.features
    cells = PreparedImage.from_srgb(features.cell_colours)
    estimate = features.estimate._replace(field=apply_controls(features.estimate, cells, controls))
    return member._replace(features=features._replace(estimate=estimate))
