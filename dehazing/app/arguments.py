"""Command-line parsing that all commands share: flagfiles, `~` and wildcards."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from absl import flags

from dehazing.errors import format_error
from dehazing.io.paths import expand_home

FLAGFILE_ARGUMENT = re.compile(r"--?flagfile(?:=(?P<path>.*))?", re.DOTALL)
# Each line of a flagfile is one argument, but users quote values as they would for a shell.
QUOTED_VALUE = re.compile(r"""(?P<flag>-[-\w]+=)?(?P<quote>["'])(?P<value>[^"']*)(?P=quote)""")
COMMENT_PREFIXES = ("#", "//")
END_OF_FLAGS = "--"
BYTE_ORDER_MARK = "\ufeff"
WILDCARD = re.compile(r"[*?]")


def parse_flags(flag_values: flags.FlagValues, argv: Sequence[str]) -> list[str]:
    """Set `flag_values` from `argv` and its flagfiles, and return the positional arguments.

    Raises:
        flags.Error: A flag or a flagfile is invalid.
    """
    parser = _Utf8FlagValues()
    parser.append_flag_values(flag_values)  # Both now hold the same Flag objects.
    try:
        _, *arguments = parser(argv)
    except ValueError as error:  # absl raises this for --noflag=value.
        raise flags.Error(str(error)) from error
    flag_values.mark_as_parsed()
    return arguments


def expand_input_paths(arguments: Iterable[str]) -> list[Path]:
    """Return the paths that `arguments` name, with `~`, `*` and `?` expanded.

    Neither Windows shells nor flagfiles expand them. An argument is literal if it exists or
    matches nothing. Brackets are always literal, as they are on Windows.
    """
    paths: list[Path] = []
    for argument in arguments:
        path = argument if os.path.lexists(argument) else expand_home(argument)
        matches = []
        if WILDCARD.search(path) and not os.path.lexists(path):
            pattern = path.replace("[", "[[]")
            matches = sorted(glob.glob(pattern))  # noqa: PTH207
        paths += map(Path, matches or [path])
    return paths


class _Utf8FlagValues(flags.FlagValues):
    """A flag parser that reads flagfiles as UTF-8, where absl uses the locale's encoding."""

    def read_flags_from_files(self, argv: Sequence[str], force_gnu: bool = True) -> list[str]:
        """Return `argv` with each --flagfile replaced by the arguments in that file."""
        return list(_expand_flagfiles(argv, parents=()))


def _expand_flagfiles(arguments: Iterable[str], parents: tuple[str, ...]) -> Iterator[str]:
    """Replace each --flagfile by its lines. `parents` are the real paths of the including files."""
    remaining_arguments = iter(arguments)
    for argument in remaining_arguments:
        if argument == END_OF_FLAGS:
            yield argument
            yield from remaining_arguments
        elif directive := FLAGFILE_ARGUMENT.fullmatch(argument):
            path = directive["path"]
            if path is None:  # The form `--flagfile PATH`.
                path = next(remaining_arguments, None)
            if path is None:
                raise flags.Error("--flagfile needs a path")
            if path.strip():
                yield from _expand_flagfile(Path(expand_home(path.strip())), parents)
        else:
            yield argument


def _expand_flagfile(path: Path, parents: tuple[str, ...]) -> Iterator[str]:
    real_path = os.path.realpath(path)
    if real_path in parents:
        raise flags.Error(f"flagfile {path} includes itself")
    return _expand_flagfiles(_read_flagfile(path), (*parents, real_path))


def _read_flagfile(path: Path) -> list[str]:
    """Return the file's arguments: one for each line that is neither blank nor a comment."""
    encoding_error = flags.Error(f"flagfile {path} is not UTF-8 text; save it as UTF-8")
    try:
        text = path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        raise encoding_error from error
    except OSError as error:
        raise flags.Error(f"flagfile {format_error(error)}") from error
    if "\0" in text:  # UTF-16 without a byte order mark is valid UTF-8.
        raise encoding_error
    # Concatenated files have a byte order mark at the start of each part.
    lines = (line.removeprefix(BYTE_ORDER_MARK).strip() for line in text.split("\n"))
    return [_strip_quotes(line) for line in lines if line and not line.startswith(COMMENT_PREFIXES)]


def _strip_quotes(line: str) -> str:
    match = QUOTED_VALUE.fullmatch(line)
    return match.expand(r"\g<flag>\g<value>") if match else line
