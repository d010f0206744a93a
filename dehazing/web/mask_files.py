"""The mask that is saved beside a result, as the PNG file that --mask reads."""

from pathlib import Path

import numpy as np

from dehazing.batch.settings import Mask
from dehazing.io.fingerprints import compute_fingerprint, has_fingerprint
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.writing import write_photo


def write_mask(path: Path, mask: np.ndarray) -> None:
    """Write the h×w uint8 `mask` atomically, with a fingerprint of its pixels."""
    write_photo(Photo(mask[..., None], grey=True), path, fingerprint=_compute_fingerprint(mask))


def is_mask_saved(path: Path, mask: np.ndarray) -> bool:
    """Return True if `write_mask` wrote the h×w uint8 `mask` to `path`."""
    return path.is_file() and has_fingerprint(path, _compute_fingerprint(mask))


def _compute_fingerprint(mask: np.ndarray) -> bytes:
    return compute_fingerprint({"role": "mask", "pixels": Mask.from_pixels(mask).digest})
