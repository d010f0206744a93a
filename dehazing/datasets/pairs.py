"""Pairs photos with their ground truth, by the file names and layouts of the public data sets."""

import collections
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from dehazing.datasets.example import Example
from dehazing.datasets.scenes import NYU_BORDER_PIXELS
from dehazing.errors import DehazingError
from dehazing.imaging.pixels import crop_centre
from dehazing.io.paths import OUTPUT_STEM_PATTERN, OUTPUT_SUFFIX, is_hidden, list_files, walk_files
from dehazing.io.photos.reading import read_rgb

ROLE_SUFFIX_PATTERN = re.compile(rf"(_hazy|_gt)?({OUTPUT_SUFFIX})?$")
HAZE_PARAMETER_PATTERN = re.compile(r"_[\d.]+$")
# RESIDE's ITS has hazy/ and clear/, OTS haze/ and clear/, and HSTS synthetic/ and original/.
HAZY_DIRECTORY_NAMES = ("hazy", "haze", "synthetic")
GROUND_TRUTH_DIRECTORY_NAMES = ("gt", "clear", "original")
MAX_DATASET_DEPTH = 2  # Directory levels that an archive may add above a data set.
MAX_PATHS_IN_ERROR = 20

type PathPair = tuple[Path, Path]


def find_pairs(directory: Path) -> list[PathPair]:
    """Return the hazy and the ground truth file of each pair in a data set, as it is downloaded.

    The list is empty if `directory` has none of the supported layouts.
    """
    if not directory.is_dir():
        raise DehazingError(f"{directory}: no such directory")
    pairs = []
    for hazy_directory, ground_truth_directory in _find_paired_directories(directory):
        pairs += pair_files(hazy_directory, ground_truth_directory)
    return pairs


def pair_files(hazy_directory: Path, ground_truth_directory: Path) -> list[PathPair]:
    """Pair each hazy file with its ground truth file, by the rules of `match_files`."""
    return match_files(
        list_hazy_files(hazy_directory), list_ground_truth_files(ground_truth_directory)
    )


def list_hazy_files(directory: Path) -> list[Path]:
    """List the images below `directory`, except dehazed outputs and ground truth.

    If that leaves none, all are returned, so that a directory of outputs can be scored.
    """
    paths = list_files(directory, nested=True)
    hazy_paths = [
        path
        for path in paths
        if not OUTPUT_STEM_PATTERN.search(path.stem) and not _has_ground_truth_name(path)
    ]
    return hazy_paths or paths


def list_ground_truth_files(directory: Path) -> list[Path]:
    """List the images below `directory`; only `*_gt` if both `*_hazy` and `*_gt` files exist."""
    paths = list_files(directory, nested=True)
    ground_truth_paths = list(filter(_has_ground_truth_name, paths))
    if ground_truth_paths and any(map(_is_hazy_file, paths)):
        return ground_truth_paths
    return paths


def list_result_files(directory: Path) -> list[Path]:
    """List a method's results below `directory`.

    If there are `*_dehazed` files, which may lie beside their inputs, only those are results.
    The outputs of --compare and --transmission never are.
    """
    paths = list_files(directory, nested=True)
    dehazed_paths = [path for path in paths if path.stem.endswith(OUTPUT_SUFFIX)]
    if dehazed_paths:
        return dehazed_paths
    extra_output_stems = {
        Path(f"{path.with_suffix('')}_{role}")
        for path in paths
        for role in ("compare", "transmission")
    }
    return [path for path in paths if path.with_suffix("") not in extra_output_stems]


def match_files(paths: Sequence[Path], references: Sequence[Path]) -> list[PathPair]:
    """Pair each of `paths` with the one of `references` that it is named after.

    `01_hazy.png` matches `01_GT.png`; `1400_3.png` and `1400_0.8_0.2.jpg` match `1400.png`.

    Raises:
        DehazingError: A path matches no reference or several, or a reference is unused.
    """
    references_by_scene = collections.defaultdict(list)
    for reference in references:
        references_by_scene[_get_scene_name(reference)].append(reference)

    matches = {}
    unmatched_paths = []
    for path in paths:
        match = _find_reference(path, references_by_scene)
        if match is None:
            unmatched_paths.append(path)
        else:
            matches[path] = match
    unmatched_paths += sorted(set(references) - set(matches.values()))
    if unmatched_paths:
        raise DehazingError(f"unmatched files: {_format_paths(unmatched_paths)}")
    return list(matches.items())


def read_pair(hazy_path: Path, ground_truth_path: Path) -> Example:
    """Read a hazy image and its ground truth, as an example that is named after the hazy file."""
    hazy = read_rgb(hazy_path)
    return Example(hazy_path.name, hazy, read_matching_image(ground_truth_path, hazy, hazy_path))


def read_matching_image(path: Path, reference: np.ndarray, reference_path: Path) -> np.ndarray:
    """Read an image that must have the size of `reference`.

    An image that is larger by NYU's border, as SOTS-indoor's ground truth is, is cropped.

    Args:
        path: The file to read.
        reference: An H×W×3 image, of any dtype.
        reference_path: Names `reference` in error messages.

    Returns:
        H×W×3 sRGB, in the dtype and range that `read_rgb` gives for the file.
    """
    image = read_rgb(path)
    height, width = reference.shape[:2]
    if image.shape[:2] == (height + 2 * NYU_BORDER_PIXELS, width + 2 * NYU_BORDER_PIXELS):
        image = crop_centre(image, width, height)
    if image.shape != reference.shape:
        actual_size = f"{image.shape[1]}×{image.shape[0]}"
        raise DehazingError(f"{reference_path} is {width}×{height}, but {path} is {actual_size}")
    return image


def _find_paired_directories(root: Path) -> list[PathPair]:
    """Return the hazy and the ground truth directory of each data set at or below `root`.

    There may be several: SOTS has an indoor and an outdoor set.
    """
    root_layout = _detect_layout(root)
    if root_layout:
        return [root_layout]
    layouts: dict[Path, PathPair] = {}
    for directory in _list_candidate_directories(root):
        is_inside_dataset = any(parent in layouts for parent in directory.parents)
        if is_inside_dataset:
            continue
        layout = _detect_layout(directory)
        if layout:
            layouts[directory] = layout
    return list(layouts.values())


def _list_candidate_directories(root: Path) -> list[Path]:
    """List the non-empty directories up to `MAX_DATASET_DEPTH` below `root`, parents first."""
    candidates = set()
    for directory in {path.parent for path in walk_files(root)}:
        candidate = root
        for name in directory.relative_to(root).parts[:MAX_DATASET_DEPTH]:
            candidate /= name
            candidates.add(candidate)
    return sorted(candidates)


def _detect_layout(directory: Path) -> PathPair | None:
    """Return the hazy and the ground truth directory, if `directory` itself is a data set."""
    entries = sorted(path for path in directory.iterdir() if not is_hidden(path))
    subdirectories = {path.name.lower(): path for path in entries if path.is_dir()}
    hazy_names = [name for name in HAZY_DIRECTORY_NAMES if name in subdirectories]
    ground_truth_names = [name for name in GROUND_TRUTH_DIRECTORY_NAMES if name in subdirectories]
    if hazy_names and ground_truth_names:
        return subdirectories[hazy_names[0]], subdirectories[ground_truth_names[0]]
    if any(map(_has_ground_truth_name, entries)) and any(map(_is_hazy_file, entries)):
        return directory, directory  # A flat layout, as in NH-HAZE.
    return None


def _find_reference(path: Path, references_by_scene: Mapping[str, list[Path]]) -> Path | None:
    """Look up the scene name of `path`, removing trailing haze parameters until it matches."""
    scene_name = _get_scene_name(path)
    while scene_name not in references_by_scene:
        shortened_name = HAZE_PARAMETER_PATTERN.sub("", scene_name)
        if shortened_name == scene_name:
            return None
        scene_name = shortened_name

    candidates = references_by_scene[scene_name]
    if len(candidates) > 1:  # Subdirectories may repeat a file name.
        same_directory_candidates = [
            candidate for candidate in candidates if candidate.parent.name == path.parent.name
        ]
        candidates = same_directory_candidates or candidates
    if len(candidates) > 1:
        raise DehazingError(f"{candidates[0]} and {candidates[1]} both match {path}")
    return candidates[0]


def _get_scene_name(path: Path) -> str:
    """Return the lower-case stem of `path`, without `_hazy`, `_gt` and `_dehazed`."""
    return ROLE_SUFFIX_PATTERN.sub("", path.stem.lower(), count=1)


def _is_hazy_file(path: Path) -> bool:
    return path.stem.lower().endswith("_hazy") and path.is_file()


def _has_ground_truth_name(path: Path) -> bool:
    return path.stem.lower().endswith("_gt")


def _format_paths(paths: Sequence[Path]) -> str:
    text = ", ".join(map(str, paths[:MAX_PATHS_IN_ERROR]))
    omitted_count = len(paths) - MAX_PATHS_IN_ERROR
    return f"{text}, and {omitted_count} more" if omitted_count > 0 else text
