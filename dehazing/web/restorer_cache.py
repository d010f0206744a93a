"""Lets a restorer be evaluated repeatedly on one image, while its network runs only once."""

import hashlib

import numpy as np

from dehazing.models.estimator import HazeEstimate


def cache_restored_tiles(estimate: HazeEstimate) -> HazeEstimate:
    """Return `estimate` with a restorer that keeps each tile's result, if it has a restorer."""
    if estimate.restorer is None:
        return estimate
    restore_tile = estimate.restorer.restore_tile
    results: dict[tuple[tuple[int, ...], bytes], np.ndarray] = {}

    def get_restored_tile(tile: np.ndarray) -> np.ndarray:
        key = (tile.shape, hashlib.sha256(np.ascontiguousarray(tile).data).digest())
        if key not in results:
            results[key] = restore_tile(tile)
        return results[key].copy()

    return estimate._replace(restorer=estimate.restorer._replace(restore_tile=get_restored_tile))
