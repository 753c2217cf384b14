"""The command's options as keyword arguments: `--buildid-dir DIR` is `buildid_dir=DIR`.

A flag takes a boolean, and an option that can be repeated takes one value or a list. `None` leaves an option out.
"""

import operator
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict

from unspool.errors import UsageError

Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | Iterable[Path] | None
Numbers: TypeAlias = SupportsIndex | str | Iterable[SupportsIndex | str] | None
Texts: TypeAlias = str | Iterable[str] | None

Time: TypeAlias = SupportsIndex | str
"""An integer as in the column `time`, or text as the command takes it, such as "12.5" for seconds."""

TableName: TypeAlias = Literal["calls", "functions", "edges", "branches", "blocks", "instructions", "events", "threads"]

_FLAGS = ("strict", "allow_mismatch", "inlined", "source")


class Selection(TypedDict, total=False):
    """The part of a recording to decode. `time` is `(start, end)`, of which either can be `None`, or "FROM..TO"."""

    pid: Numbers
    tid: Numbers
    cpu: Numbers
    time: tuple[Time | None, Time | None] | str | None
    buffer: Texts
    trace_id: Numbers


class Options(Selection, total=False):
    """All that `unspool.open` takes."""

    jobs: int | None
    strict: bool
    resync: Literal["ip", "psb"] | None
    elf: Paths
    hex: Paths
    raw: Paths
    symfs: Path | None
    buildid_dir: Path | None
    vmlinux: Path | None
    kallsyms: Path | None
    kcore: Path | None
    allow_mismatch: bool
    protocol: str | None
    id_protocol: Mapping[int, str] | Texts
    cpu_model: str | None
    traced_range: Texts
    core: str | None
    reg: Mapping[str, int] | Texts
    framing: Literal["unformatted", "frames", "tpiu", "dstream"] | None
    head: int | None
    clock: float | str | None


class FormatOptions(TypedDict, total=False):
    """The options of `unspool export` for the formats that add up recordings."""

    format: str | None
    binary: Paths
    source_map: Mapping[Path, Path] | Texts
    include: Paths
    exclude: Paths
    inlined: bool
    function: Texts
    weight: Literal["instructions", "time"] | None


class ExportOptions(Selection, FormatOptions, total=False):
    """All that `Recording.export` takes."""

    max_slices: int | None
    depth: int | None
    table: TableName | None
    columns: Texts
    source: bool


class MergeOptions(Options, FormatOptions, total=False):
    """All that `unspool.dask.merge` takes."""


def check_names(options: Mapping[str, Any], known: Collection[str]) -> None:
    """Raises UsageError for an option that is not `known`."""
    for name in options:
        if name not in known:
            raise UsageError(f"there is no option {name!r} here; choose among {', '.join(known)}")


def split(options: Mapping[str, Any], names: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that have these names, and the others."""
    named = {name: value for name, value in options.items() if name in names}
    return named, {name: value for name, value in options.items() if name not in names}


def fixed(options: Mapping[str, Any], paths: Collection[str] = ()) -> dict[str, Any]:
    """The options with values that can be used again and in another directory, if they are among the `paths`."""
    result = {name: value if name == "time" else _fixed(name, value) for name, value in options.items()}
    for name in result.keys() & paths:
        if isinstance(given := result[name], list):
            result[name] = [absolute(path) for path in given]
    return result


def absolute(path: Path) -> str:
    """Unlike `os.path.abspath`, this keeps the meaning of `..` after a symbolic link."""
    return os.path.join(os.getcwd(), os.fsdecode(path))


def output_path(path: Path) -> str:
    """The absolute path of a file to write."""
    if (name := os.fsdecode(path)) == "-" or "://" in name:
        raise UsageError("the output is no path of a local file; give one")
    return absolute(name)


def unsigned(name: str, value: SupportsIndex, bits: int) -> int:
    """An integer that must fit in so many bits."""
    if not isinstance(value, SupportsIndex) or not 0 <= operator.index(value) < 1 << bits:
        raise UsageError(f"{name} takes an unsigned integer of {bits} bits, and not {value!r}")
    return operator.index(value)


def words(options: Mapping[str, Any]) -> list[str]:
    """The options as the command takes them. A time must be text already."""
    line = []
    for name, value in options.items():
        flag, texts = "--" + name.replace("_", "-"), _fixed(name, value)
        if texts is True:
            line.append(flag)
        elif texts:
            line.extend(f"{flag}={text}" for text in texts)
    return line


def time_text(time: Time | None, unit: str) -> str | None:
    """One time as the command takes it."""
    if time is None or isinstance(time, str):
        return time
    if not isinstance(time, SupportsIndex) or operator.index(time) < 0:
        raise UsageError(f'{time!r} is no time; give an integer as in the column `time`, or text such as "12.5"')
    seconds, nanoseconds = divmod(operator.index(time), 10**9)
    return f"{seconds}.{nanoseconds:09}" if unit == "ns" else str(operator.index(time))


def with_time_text(options: Mapping[str, Any], unit: str) -> dict[str, Any]:
    """The options with `time` as the command takes it."""
    match options.get("time"):
        case None | str():
            return dict(options)
        case (start, end):
            return {**options, "time": f"{time_text(start, unit) or ''}..{time_text(end, unit) or ''}"}
        case other:
            raise UsageError(f'{other!r} is no span of time; give (start, end), or text such as "12.5..12.6"')


def _fixed(name: str, value: Any) -> list[str] | bool | None:
    if value is None or isinstance(value, bool):
        return value
    if name in _FLAGS:
        return bool(value)
    if isinstance(value, Mapping):
        return [f"{_text(name, key)}={_text(name, item)}" for key, item in value.items()]
    if isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable):
        return [_text(name, value)]
    texts = [_text(name, item) for item in value]
    if not texts and name in Selection.__annotations__:
        raise UsageError(f"{name} is empty, and so selects nothing; leave it out to select all")
    if not texts and name == "columns":
        raise UsageError("columns is empty, and a file needs one; leave it out for all")
    return texts


def _text(name: str, value: Any) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, SupportsIndex):
        return str(operator.index(value))
    # As in clock=16e6.
    if isinstance(value, float) and name == "clock" and value.is_integer():
        return str(int(value))
    raise UsageError(f"{name} takes text, a path or an integer, and not {value!r}")
