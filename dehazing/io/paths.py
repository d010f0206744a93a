"""File name suffixes, directory listing and atomic writes."""

import collections
import contextlib
import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Set
from pathlib import Path

from dehazing.errors import DehazingError

OUTPUT_SUFFIX = "_dehazed"
MASK_SUFFIX = ".mask.png"  # The web UI appends it to the name of a result.
PHOTO_FORMATS = {
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".jpe": "jpeg",
    ".jfif": "jpeg",
    ".mpo": "jpeg",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".heic": "heic",
    ".heif": "heic",
    ".hif": "heic",
    ".png": "png",
    ".webp": "webp",
    ".avif": "avif",
    ".jxl": "jxl",
}
_PHOTO_SUFFIX_PATTERN = "|".join(map(re.escape, PHOTO_FORMATS))
OUTPUT_STEM_PATTERN = re.compile(
    rf"({OUTPUT_SUFFIX}(_compare|_transmission)?|(?i:{_PHOTO_SUFFIX_PATTERN})\.mask)$"
)
# The values are the names of FFmpeg's muxers.
VIDEO_FORMATS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".y4m": "yuv4mpegpipe",
    ".avi": "avi",
    ".mts": "mpegts",
    ".m2ts": "mpegts",
    ".ts": "mpegts",
}
# Input-only formats. Their results are written as MP4.
OTHER_VIDEO_SUFFIXES = (
    ".264 .265 .3gp .asf .dav .dv .flv .h264 .h265 .hevc .m2v .mod .mpeg .mpg .mxf .ogv .tod .vob "
    ".wmv"
).split()
RAW_SUFFIXES = (
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef "
    ".raf .raw .rw2 .rwl .sr2 .srf .srw .x3f .gpr"
).split()
# Directories for thumbnails and deleted files, from NAS devices, Windows, archivers and Lightroom.
SYSTEM_DIRECTORY_PATTERN = re.compile(
    r"@eaDir|@Recycle|@Recently-Snapshot|@__thumb|#recycle|#snapshot|\$RECYCLE\.BIN|RECYCLE[RD]"
    r"|System Volume Information|lost\+found|__MACOSX|Network Trash Folder|.*\.lrdata",
    re.IGNORECASE,
)


def expand_home(path: str) -> str:
    """Expand a leading `~`, which shells leave in `--flag=~/x`. A trailing separator is kept."""
    # Path.expanduser raises RuntimeError for a name like ~draft.jpg, which names no user.
    return os.path.expanduser(path)  # noqa: PTH111


def get_real_path(path: Path) -> Path:
    """Return the absolute `path` with its symbolic links resolved."""
    return Path(os.path.realpath(path))


def get_path_key(path: Path) -> str:
    """Return a key that is equal for two paths that may name one file, on any file system."""
    # macOS, Windows and FAT file systems fold case and Unicode composition.
    return unicodedata.normalize("NFD", os.path.realpath(path)).casefold()


def is_hidden(path: Path) -> bool:
    """Return True if the name of `path` starts with a dot or is that of a system directory."""
    return path.name.startswith(".") or bool(SYSTEM_DIRECTORY_PATTERN.fullmatch(path.name))


def list_files(
    directory: Path, suffixes: Collection[str] = PHOTO_FORMATS, nested: bool = False
) -> list[Path]:
    """Return the files in `directory` that have one of `suffixes` and are not hidden, sorted.

    Args:
        directory: The directory to list.
        suffixes: Lowercase suffixes with their dot. They match in any case.
        nested: Whether to include the subdirectories that `walk_files` enters.

    Raises:
        DehazingError: `directory` does not exist, or contains no such file.
    """
    if not directory.is_dir():
        raise DehazingError(f"{directory}: no such directory")
    paths = sorted(walk_files(directory) if nested else directory.iterdir())
    matches = [path for path in paths if path.suffix.lower() in suffixes and not is_hidden(path)]
    if not matches:
        raise DehazingError(f"{directory}: the directory contains no images")
    return matches


def walk_files(
    root: Path,
    excluded: Set[Path] = frozenset(),
    excluded_link_targets: Set[Path] = frozenset(),
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[Path]:
    """Yield the files below `root`, unsorted, without those in hidden and `*_dehazed` directories.

    Links are followed, but a directory is listed only once, even if several paths lead to it. A
    path without links takes precedence.

    Args:
        root: The directory to list.
        excluded: The real paths of directories that are never entered.
        excluded_link_targets: The real paths of directories that are not entered through a link.
        on_error: Receives the error for an unreadable directory, which is otherwise raised.
    """
    visited_directories: set[str] = set()  # A string takes a third of the memory of a Path.
    pending = collections.deque([(root, get_real_path(root))])
    while pending:
        directory, real_directory = pending.popleft()
        if str(real_directory) in visited_directories:
            continue
        visited_directories.add(str(real_directory))
        subdirectory_names = []
        try:
            with os.scandir(directory) as entries:  # Path.iterdir would hold all of them at once.
                for entry in entries:
                    path = directory / entry.name
                    if path.is_dir() if entry.is_symlink() else entry.is_dir():
                        subdirectory_names.append(entry.name)
                    else:
                        yield path
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
        for name in sorted(subdirectory_names):
            path = directory / name
            real_path = get_real_path(path)
            if is_hidden(path) or path.name.endswith(OUTPUT_SUFFIX) or real_path in excluded:
                continue
            # Links are queued last, so that a directory is first reached by its direct path.
            is_link = real_path != real_directory / path.name
            if not is_link:
                pending.appendleft((path, real_path))
            elif real_path not in excluded_link_targets:
                pending.append((path, real_path))


def copy_modification_time(source: Path, target: Path) -> None:
    """Give `target` the modification time of `source`, if its file system permits that."""
    source_status = source.stat()
    # SMB and FAT mounts let a user write files whose times only the mount's owner may set.
    with contextlib.suppress(PermissionError):
        os.utime(target, ns=(source_status.st_atime_ns, source_status.st_mtime_ns))


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` only if the block succeeds.

    The temporary file exists and is empty. The block must write to it, and not replace it.

    Raises:
        DehazingError: Another process started to write `path` during the block.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is derived from `path`, so a retry deletes the file that a killed process left.
    digest = hashlib.blake2b(os.fsencode(path.name), digest_size=8).hexdigest()
    temporary_path = path.with_name(f".{digest}.partial")
    temporary_path.unlink(missing_ok=True)
    with temporary_path.open("xb") as file:

        def is_unlinked() -> bool:
            """Return True if a concurrent writer has deleted `file` to create its replacement."""
            return os.fstat(file.fileno()).st_nlink == 0

        try:
            yield temporary_path
            os.fsync(file.fileno())
        except BaseException as error:
            if isinstance(error, OSError) and error.errno and not error.filename:
                error.filename = path
            if not is_unlinked():
                file.close()
                temporary_path.unlink()
            raise
        if is_unlinked():
            raise DehazingError(f"{path}: another process is writing this file too")
    temporary_path.replace(path)
