"""What a path means to planning: whether it is an input, and what its output is called."""

import os
from pathlib import Path

from dehazing.batch.jobs import VIDEO_SUFFIXES
from dehazing.errors import DehazingError
from dehazing.io.paths import (
    OUTPUT_STEM_PATTERN,
    OUTPUT_SUFFIX,
    PHOTO_FORMATS,
    RAW_SUFFIXES,
    VIDEO_FORMATS,
    get_real_path,
)

WRITABLE_SUFFIXES = {*PHOTO_FORMATS, *VIDEO_FORMATS}
READABLE_SUFFIXES = {*PHOTO_FORMATS, *RAW_SUFFIXES, *VIDEO_SUFFIXES}
TYPESCRIPT_SUFFIXES = (".ts", ".mts")  # MPEG transport streams use these too.
TEXT_PROBE_BYTES = 4096
EARLIER_OUTPUT = "an earlier output"


def has_directory_syntax(path: str) -> bool:
    """Return True if `path` ends in a separator or in `/.`, both of which Path drops."""
    _, last_component = os.path.split(path)
    return last_component in ("", os.curdir)


def is_file_path(output: Path, has_single_input_file: bool) -> bool:
    """Return True if `output` is to be read as a file, and False for a directory."""
    if output.is_dir():
        return False
    suffix = output.suffix.lower()
    if suffix in WRITABLE_SUFFIXES:
        return True
    # For a single input, out.bmp requests an unsupported format, not a new directory.
    return has_single_input_file and suffix.removeprefix(".").isalpha()


def check_output_file(output: Path, has_single_input_file: bool, photo_suffix: str) -> None:
    """Raise DehazingError if the file `output` contradicts the inputs or --format."""
    if not has_single_input_file:
        raise DehazingError(
            f"{output} names one file, but there are several inputs; "
            f"for a directory, write {output}{os.sep}"
        )
    if photo_suffix and PHOTO_FORMATS[photo_suffix] != PHOTO_FORMATS.get(output.suffix.lower()):
        raise DehazingError(f"--format contradicts the extension of {output}")


def get_target_directory(
    input_directory: Path, output_directory: Path | None, input_count: int
) -> Path:
    """Return the directory in which the tree below `input_directory` is reproduced."""
    real_input = get_real_path(input_directory)
    if output_directory is None:
        target_directory = real_input.parent / f"{real_input.name}{OUTPUT_SUFFIX}"
    elif input_count > 1:
        target_directory = output_directory / real_input.name
    else:
        target_directory = output_directory
    if get_real_path(target_directory) == real_input:
        raise DehazingError(
            f"{input_directory}: the output directory is the input directory; set another with -o"
        )
    return target_directory


def get_file_target(source: Path, output_directory: Path | None) -> Path:
    """Return the target of a file that is an input itself, with the suffix of `source`."""
    if output_directory:
        return output_directory / source.name
    return source.parent / f"{source.stem}{OUTPUT_SUFFIX}{source.suffix}"


def get_listed_name(path: Path) -> Path:
    """Return `path` relative to the working directory or, if it is outside that, to its root.

    It does not depend on the other listed paths, so a part of a list has the same outputs.
    """
    absolute_path = Path(os.path.normpath(path.absolute()))
    working_directory = Path.cwd()
    is_inside = absolute_path.is_relative_to(working_directory)
    return absolute_path.relative_to(working_directory if is_inside else absolute_path.anchor)


def choose_output_suffix(input_suffix: str, photo_suffix: str, video_suffix: str) -> str:
    """Return the requested suffix, or else the input's if it is writable, or else a default."""
    if input_suffix.lower() in VIDEO_SUFFIXES:
        return video_suffix or (input_suffix if input_suffix.lower() in VIDEO_FORMATS else ".mp4")
    if photo_suffix:
        return photo_suffix
    if input_suffix.lower() == ".mpo":  # The output has one image, so it is a plain JPEG.
        return ".jpg"
    if input_suffix.lower() in RAW_SUFFIXES:
        return ".tif"
    return input_suffix if input_suffix.lower() in PHOTO_FORMATS else ".png"


def find_skip_reason(path: Path) -> str | None:
    """Return why a file of a directory or of a list is not an input, or None if it is one."""
    if path.name.startswith("."):
        return "hidden"
    if path.suffix.lower() not in READABLE_SUFFIXES or _is_typescript(path):
        return "not a photo or a video"
    return EARLIER_OUTPUT if has_output_name(path) else None


def has_output_name(path: Path) -> bool:
    """Return True if `path` is named like an output that is written beside its input."""
    return OUTPUT_STEM_PATTERN.search(path.stem) is not None


def _is_typescript(path: Path) -> bool:
    """Distinguish TypeScript from a transport stream, which contains NUL bytes."""
    if path.suffix.lower() not in TYPESCRIPT_SUFFIXES or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(TEXT_PROBE_BYTES)
