"""The file names of sidecars."""

import enum
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dehazing.io.paths import PHOTO_FORMATS

PAM_SUFFIX = ".aux.xml"


class SidecarType(enum.Enum):
    """A sidecar's format."""

    XMP = enum.auto()
    WORLD_FILE = enum.auto()
    PAM = enum.auto()  # GDAL's persistent auxiliary metadata.
    PROJECTION = enum.auto()
    SUBTITLES = enum.auto()


class Sidecar(NamedTuple):
    """An input's sidecar, and the path that it has beside the output."""

    sidecar_type: SidecarType
    source: Path
    target: Path


def find_sidecars(source: Path, target: Path, is_video: bool) -> list[Sidecar]:
    """Return the sidecars that exist beside `source`, with suffixes in lower or upper case."""
    sidecars: dict[str, Sidecar] = {}
    for (sidecar_type, source_base, source_suffix), (_, target_base, target_suffix) in zip(
        _list_names(source, is_video), _list_names(target, is_video), strict=True
    ):
        for convert_case in (str.lower, str.upper):
            path = source.with_name(source_base + convert_case(source_suffix))
            # Unlike Path.is_file on every system, this is False for a name that is too long.
            if os.path.isfile(path):  # noqa: PTH113
                name = target_base + convert_case(target_suffix)
                sidecar = Sidecar(sidecar_type, path, target.with_name(name))
                sidecars.setdefault(name.lower(), sidecar)
                break
    return list(sidecars.values())


def remove_sidecar_suffix(name: str) -> str | None:
    """Return the stem or the name of the file that `name` would accompany, or None."""
    for suffix in SIDECAR_SUFFIXES:
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
    return None


def _list_names(path: Path, is_video: bool) -> Iterator[tuple[SidecarType, str, str]]:
    """Yield the type, the base name and the suffix of each sidecar that `path` may have."""
    yield SidecarType.XMP, path.stem, ".xmp"  # Adobe's convention.
    yield SidecarType.XMP, path.name, ".xmp"  # darktable's and digiKam's.
    if is_video:
        yield SidecarType.SUBTITLES, path.stem, ".srt"
        return
    for suffix in _list_world_suffixes(path.suffix):
        yield SidecarType.WORLD_FILE, path.stem, suffix
    yield SidecarType.PROJECTION, path.stem, ".prj"
    yield SidecarType.PAM, path.name, PAM_SUFFIX


def _list_world_suffixes(photo_suffix: str) -> tuple[str, str, str]:
    """Return the suffixes that GDAL tries: for .jpg, they are .jgw, .jpgw and .wld."""
    return f"{photo_suffix[:2]}{photo_suffix[-1:]}w", f"{photo_suffix}w", ".wld"


SIDECAR_SUFFIXES = frozenset(
    {".xmp", ".srt", ".prj", PAM_SUFFIX}.union(*map(_list_world_suffixes, PHOTO_FORMATS))
)
