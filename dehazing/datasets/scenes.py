"""Clear photos with depth: NYU Depth v2's .mat file, or a directory with rgb/ and depth/."""

import abc
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from dehazing.errors import DehazingError
from dehazing.imaging.pixels import crop_centre, resize_image, to_uint8
from dehazing.io.paths import PHOTO_FORMATS, list_files
from dehazing.io.photos.reading import read_rgb

NYU_SCENE_COUNT = 1449
NYU_SHAPE = (480, 640)  # Height and width, in pixels.
NYU_BORDER_PIXELS = 10  # NYU's images have a white border, which is cropped.
DEPTH_SUFFIXES = {*PHOTO_FORMATS, ".pfm", ".pgm"}


class Scene(NamedTuple):
    """A clear photo and its depth map.

    Attributes:
        clear: H×W×3 uint8 sRGB.
        depth: H×W float32 in [0, 1], where 0 is at the camera.
    """

    clear: np.ndarray
    depth: np.ndarray

    def resize(self, width: int, height: int) -> Scene:
        """Return the scene with both arrays resized to `width` by `height` pixels."""
        return Scene(
            resize_image(self.clear, width, height), resize_image(self.depth, width, height)
        )


class Scenes(abc.ABC):
    """A data set of scenes, which are identified by scene numbers that start at 1, as in NYU.

    Attributes:
        path: The file or directory of the data set.
        scene_numbers: The available scene numbers, in ascending order.
        is_nyu: Whether the scenes have NYU's numbering and border.
        depth_scale: The stored depth that maps to 1. If it is 0, each scene's maximum does.
    """

    depth_scale = 0.0

    def __init__(self, path: Path, scene_numbers: list[int], is_nyu: bool) -> None:
        self.path = path
        self.scene_numbers = scene_numbers
        self.is_nyu = is_nyu

    def __getitem__(self, scene_number: int) -> Scene:
        clear, stored_depth, depth_source = self._read_scene(scene_number)
        height, width = clear.shape[:2]
        depth = fill_depth_holes(stored_depth, depth_source)
        depth_scale = self.depth_scale or depth.max()
        depth = resize_image(np.minimum(depth / depth_scale, 1), width, height)
        if self.is_nyu:
            cropped_size = (width - 2 * NYU_BORDER_PIXELS, height - 2 * NYU_BORDER_PIXELS)
            clear = crop_centre(clear, *cropped_size)
            depth = crop_centre(depth, *cropped_size)
        return Scene(np.ascontiguousarray(clear), np.ascontiguousarray(depth))

    def require_scenes(self, scene_numbers: range) -> None:
        """Raise DehazingError if any of `scene_numbers` is missing from the data set."""
        missing_numbers = sorted(set(scene_numbers) - set(self.scene_numbers))
        if missing_numbers:
            raise DehazingError(
                f"{self.path}: needs NYU scenes {scene_numbers[0]}-{scene_numbers[-1]}, "
                f"but {len(missing_numbers)} are missing, the first being {missing_numbers[0]}"
            )

    @abc.abstractmethod
    def _read_scene(self, scene_number: int) -> tuple[np.ndarray, np.ndarray, object]:
        """Read one scene as it is stored.

        Returns:
            The H×W×3 uint8 photo; its 2-D depth map, in any size, dtype and unit; and the source
            of the depth map, for error messages.
        """


class MatScenes(Scenes):
    """The scenes in nyu_depth_v2_labeled.mat."""

    def __init__(self, path: Path) -> None:
        import h5py  # Slow to import, and only this class needs it.

        try:
            file = h5py.File(path, "r")
            self._images = file["images"]
            self._depths = file["depths"]
        except (OSError, KeyError) as error:
            raise DehazingError(f"{path}: not a whole nyu_depth_v2_labeled.mat") from error
        super().__init__(path, list(range(1, len(self._images) + 1)), is_nyu=True)

    def close(self) -> None:
        """Close the .mat file."""
        self._images.file.close()

    def _read_scene(self, scene_number: int) -> tuple[np.ndarray, np.ndarray, object]:
        index = scene_number - 1
        # MATLAB stores the axes in reverse order.
        return self._images[index].T, self._depths[index].T, self.path


class DirectoryScenes(Scenes):
    """The scenes in rgb/NAME.* and depth/NAME.*.

    The directory is treated as NYU if it has NYU's file names and image size.
    """

    def __init__(self, path: Path) -> None:
        photo_paths = {file.stem: file for file in list_files(path / "rgb")}
        depth_paths = {file.stem: file for file in list_files(path / "depth", DEPTH_SUFFIXES)}
        unmatched_stems = sorted(photo_paths.keys() ^ depth_paths.keys())
        if unmatched_stems:
            raise DehazingError(
                f"{path}: not in both rgb/ and depth/: {', '.join(unmatched_stems)}"
            )
        is_nyu = _is_nyu(photo_paths)
        self._paths_by_scene_number: dict[int, tuple[Path, Path]] = {}
        for index, stem in enumerate(photo_paths):
            scene_number = int(stem) if is_nyu else index + 1
            self._paths_by_scene_number[scene_number] = (photo_paths[stem], depth_paths[stem])
        super().__init__(path, sorted(self._paths_by_scene_number), is_nyu)

    def _read_scene(self, scene_number: int) -> tuple[np.ndarray, np.ndarray, object]:
        photo_path, depth_path = self._paths_by_scene_number[scene_number]
        return to_uint8(read_rgb(photo_path)), read_depth(depth_path), depth_path


def open_scenes(path: Path) -> Scenes:
    """Open NYU's .mat file, or a directory with rgb/ and depth/."""
    if path.is_file():
        return MatScenes(path)
    if (path / "rgb").is_dir() and (path / "depth").is_dir():
        return DirectoryScenes(path)
    raise DehazingError(f"{path}: expected NYU's .mat file, or a directory with rgb/ and depth/")


def read_depth(path: Path) -> np.ndarray:
    """Read a depth map as an H×W array, in the dtype and the unit of the file."""
    encoded = np.fromfile(path, np.uint8)
    depth = cv2.imdecode(encoded, cv2.IMREAD_ANYDEPTH) if encoded.size else None
    if depth is None:
        raise DehazingError(f"{path}: not a readable depth map")
    return depth


def fill_depth_holes(depth: np.ndarray, source: object) -> np.ndarray:
    """Replace the values of a depth map that are not finite and positive.

    Infinity becomes the greatest valid depth. Zero, NaN and negative values become the depth of
    the nearest valid pixel.

    Args:
        depth: H×W, in any dtype and unit.
        source: Names the depth map in error messages.

    Returns:
        H×W float32, finite and positive, in the same unit.
    """
    depth = depth.astype(np.float32)
    is_valid = np.isfinite(depth) & (depth > 0)
    if is_valid.all():
        return depth
    if not is_valid.any():
        raise DehazingError(f"{source}: the depth map has no finite, positive value")
    nearest_rows, nearest_columns = scipy.ndimage.distance_transform_edt(
        ~is_valid, return_distances=False, return_indices=True
    )
    return np.where(depth == np.inf, depth[is_valid].max(), depth[nearest_rows, nearest_columns])


def _is_nyu(photo_paths_by_stem: Mapping[str, Path]) -> bool:
    """Return True if every stem is an NYU scene number and the first photo has `NYU_SHAPE`."""
    nyu_numbers = range(1, NYU_SCENE_COUNT + 1)
    if not all(stem.isdecimal() and int(stem) in nyu_numbers for stem in photo_paths_by_stem):
        return False
    first_path = next(iter(photo_paths_by_stem.values()))
    return read_rgb(first_path).shape[:2] == NYU_SHAPE
