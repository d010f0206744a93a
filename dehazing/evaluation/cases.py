"""The inputs of a scoring run: hazy photos, their ground truth, and other methods' results."""

import collections
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dehazing.datasets import pairs
from dehazing.errors import DehazingError
from dehazing.io.photos.reading import read_rgb


class Case(NamedTuple):
    """One image to score. Unlike an `Example`, it may lack the hazy image or the ground truth.

    All arrays are H×W×3 sRGB; uint8, uint16, or float in [0, 1].

    Attributes:
        name: Identifies the image in the output.
        hazy: The models' input, or None if only precomputed results are scored.
        clear: The ground truth, or None for the no-reference metrics.
        results: The dehazed images, by method name.
    """

    name: str
    hazy: np.ndarray | None
    clear: np.ndarray | None
    results: Mapping[str, np.ndarray] = {}


class DirectoryCases:
    """Cases whose files are matched on construction, and read during iteration.

    Every method must have a result for every image, so that the means are comparable.

    Args:
        hazy_directory: Hazy photos or a whole paired data set. If it is None, the first of
            `result_directories` defines the images.
        ground_truth_directory: The ground truth, if it is separate from `hazy_directory`.
        result_directories: Precomputed results, by method name.
    """

    def __init__(
        self,
        hazy_directory: Path | None,
        ground_truth_directory: Path | None,
        result_directories: Mapping[str, Path],
    ) -> None:
        self._has_hazy_images = hazy_directory is not None
        directories = (hazy_directory, ground_truth_directory, *result_directories.values())
        self._real_directories = [directory.resolve() for directory in directories if directory]
        result_files = {
            method: self._list_exclusive_files(pairs.list_result_files, directory)
            for method, directory in result_directories.items()
        }
        self._image_paths, self._ground_truth_paths = self._find_images(
            hazy_directory, ground_truth_directory, result_files
        )
        self._result_paths = {
            method: _match_results(paths, self._image_paths)
            for method, paths in result_files.items()
        }

    def __len__(self) -> int:
        return len(self._image_paths)

    def __iter__(self) -> Iterator[Case]:
        root = os.path.commonpath([path.parent for path in self._image_paths])
        for path in self._image_paths:
            yield self._read_case(path, name=path.relative_to(root).as_posix())

    def _find_images(
        self,
        hazy_directory: Path | None,
        ground_truth_directory: Path | None,
        result_files: Mapping[str, list[Path]],
    ) -> tuple[list[Path], dict[Path, Path]]:
        """Return the files that define the cases, and the ground truth of each, if there is any."""
        if hazy_directory and ground_truth_directory in (None, hazy_directory):
            dataset_pairs = dict(pairs.find_pairs(hazy_directory))
            if dataset_pairs:
                return list(dataset_pairs), dataset_pairs

        if hazy_directory:
            image_paths = self._list_exclusive_files(pairs.list_hazy_files, hazy_directory)
        else:
            image_paths = next(iter(result_files.values()))
        if ground_truth_directory is None:
            return image_paths, {}
        ground_truth_files = self._list_exclusive_files(
            pairs.list_ground_truth_files, ground_truth_directory
        )
        return image_paths, dict(pairs.match_files(image_paths, ground_truth_files))

    def _list_exclusive_files(
        self, list_files: Callable[[Path], list[Path]], directory: Path
    ) -> list[Path]:
        """List `directory`, without the run's other directories that are nested in it."""
        real_directory = directory.resolve()
        nested_directories = [
            other for other in self._real_directories if real_directory in other.parents
        ]
        paths = []
        for path in list_files(directory):
            real_parent = path.parent.resolve()
            if not any(real_parent.is_relative_to(nested) for nested in nested_directories):
                paths.append(path)
        if not paths:
            raise DehazingError(
                f"{directory}: all its images are in other --hazy, --gt or --results directories"
            )
        return paths

    def _read_case(self, path: Path, name: str) -> Case:
        image = read_rgb(path)
        ground_truth = None
        if self._ground_truth_paths:
            ground_truth = pairs.read_matching_image(self._ground_truth_paths[path], image, path)
        results = {}
        for method, result_paths in self._result_paths.items():
            if result_paths[path] == path:
                results[method] = image
            else:
                results[method] = pairs.read_matching_image(result_paths[path], image, path)
        hazy = image if self._has_hazy_images else None
        return Case(name, hazy, ground_truth, results)


def name_result_directories(
    directories: Sequence[str], model_names: Sequence[str]
) -> dict[str, Path]:
    """Return `directories` by method name.

    The method name is the directory's base name. If a model or another directory has that name
    too, it is the path as given, with a trailing separator.
    """
    # Unlike Path.resolve, abspath keeps the name of a symbolic link.
    base_names = [Path(os.path.abspath(path)).name for path in directories]  # noqa: PTH100
    name_counts = collections.Counter([*base_names, *model_names])
    directories_by_method = {}
    for base_name, directory in zip(base_names, directories, strict=True):
        is_unique = name_counts[base_name] == 1
        method = base_name if is_unique else directory.rstrip(os.sep) + os.sep
        directories_by_method[method] = Path(directory)
    return directories_by_method


def _match_results(result_paths: Sequence[Path], image_paths: Sequence[Path]) -> dict[Path, Path]:
    """Map each of `image_paths` to its result, of which there must be exactly one."""
    results_by_image: dict[Path, Path] = {}
    for result_path, image_path in pairs.match_files(result_paths, image_paths):
        if image_path in results_by_image:
            raise DehazingError(
                f"{results_by_image[image_path]} and {result_path} "
                f"are both results for {image_path}"
            )
        results_by_image[image_path] = result_path
    return results_by_image
