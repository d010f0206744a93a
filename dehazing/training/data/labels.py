"""A photo's sky mask and inverse depth, from files that have the photo's stem."""

from pathlib import Path

import numpy as np

from dehazing.datasets.scenes import DEPTH_SUFFIXES, read_depth
from dehazing.errors import DehazingError
from dehazing.imaging.pixels import from_float, resize_image, to_uint8
from dehazing.io.paths import list_files
from dehazing.io.photos.reading import read_rgb
from dehazing.training.data.pipeline import Sample
from dehazing.training.data.sky import detect_sky


class PhotoLabels:
    """The label files in two directories, either of which may be "".

    For a photo without a file, `detect_sky` gives the sky mask, and the inverse depth is 0.
    """

    def __init__(self, sky_directory: str, inverse_depth_directory: str) -> None:
        self._sky_paths = _index_by_stem(sky_directory)
        self._inverse_depth_paths = _index_by_stem(inverse_depth_directory)

    def label_photo(self, path: Path, photo: np.ndarray) -> Sample:
        """Label the H×W×3 uint8 `photo` that was read from `path`.

        Returns:
            "clear", which is `photo`; "sky", an H×W×1 uint8 mask; and "inverse_depth", H×W×1
            uint16, from 0 at the farthest pixel to 65535 at the nearest.
        """
        size = photo.shape[1::-1]
        if sky_path := self._sky_paths.get(path.stem):
            sky = to_uint8(resize_image(read_rgb(sky_path)[..., 0], *size))
        else:
            sky = detect_sky(photo)
        if depth_path := self._inverse_depth_paths.get(path.stem):
            normalized_values = resize_image(_read_inverse_depth(depth_path), *size)
            inverse_depth = from_float(normalized_values, np.uint16)
        else:
            inverse_depth = np.zeros(sky.shape, np.uint16)
        return {"clear": photo, "sky": sky[..., None], "inverse_depth": inverse_depth[..., None]}


def _index_by_stem(directory: str) -> dict[str, Path]:
    paths = list_files(Path(directory).expanduser(), DEPTH_SUFFIXES) if directory else []
    return {path.stem: path for path in paths}


def _read_inverse_depth(path: Path) -> np.ndarray:
    """Read H×W float32 values, normalized to 0 at the farthest pixel and 1 at the nearest."""
    values = read_depth(path).astype(np.float32)
    if not np.isfinite(values).all():
        raise DehazingError(f"{path}: the inverse depth contains NaN or infinity")
    return (values - values.min()) / (np.ptp(values) or 1)
