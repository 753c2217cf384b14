"""The recordings of a fleet."""

import contextlib
import glob
import math
import os
import pathlib
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import fsspec
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from fsspec.implementations.local import LocalFileSystem

from unspool import _native
from unspool.dask import _urls
from unspool.errors import FileError, MissingFileError, UsageError
from unspool.options import Path, absolute, fixed, with_time_text, words
from unspool.recording import SEARCHED


@dataclass(frozen=True)
class Member:
    """A recording of a fleet."""

    name: str
    path: str
    size: int
    # None for the machine's own.
    filesystem: fsspec.AbstractFileSystem | None
    # Tells this listing of it from others, between which it may have changed.
    listing: str

    def version(self) -> tuple[object, ...]:
        """Changes when a file of a local recording does."""
        with contextlib.suppress(OSError):
            if self.filesystem is None:
                path = pathlib.Path(self.path)
                files = sorted(path.iterdir()) if path.is_dir() else [path]
                return tuple((it.st_ino, it.st_size, it.st_mtime_ns) for it in map(os.stat, files))
        return ()

    def parts(self, part_bytes: int) -> list[tuple[int, int]]:
        """The index of each of its parts, with their number."""
        count = max(1, math.ceil(self.size / part_bytes))
        return [(index, count) for index in range(count)]


def find(paths: Path | Iterable[Path], storage_options: Mapping[str, Any] | None) -> list[Member]:
    """The recordings that paths, globs and URLs name. Those that match one glob are sorted by name."""
    patterns = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    if not patterns:
        raise UsageError("there are no paths; give one or more")
    members, listing = [], uuid.uuid4().hex
    for pattern in map(os.fsdecode, patterns):
        found = _at_url(pattern, storage_options or {}, listing) if "://" in pattern else _here(pattern, listing)
        if not found:
            raise MissingFileError(f"no recording matches {_urls.public(pattern)}")
        members += found
    if all(member.filesystem is None and not os.path.exists(member.path) for member in members):
        raise MissingFileError(f"there is no {members[0].name}" + ", nor any of the others" * (len(members) > 1))
    return _with_distinct_names(members)


def size_of_part(given: int | str) -> int:
    """`part_bytes` as a number."""
    try:
        if (size := int(parse_bytes(given))) >= 1:
            return size
    except (ValueError, AttributeError):
        pass
    raise UsageError(f'part_bytes takes a size such as 1_000_000 or "4MiB", and not {given!r}')


def portable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options that mean the same to a worker. Raises UsageError if they are wrong."""
    options = fixed(options, (*SEARCHED, "elf", "hex", "raw"))
    _native.check_options(words(with_time_text(options, "ns")))
    return options


def with_jobs(options: Mapping[str, Any], size: float, total: int) -> dict[str, Any]:
    """Tasks run side by side, so each gets more than one thread only for its share of all the trace."""
    return {**options, "jobs": options.get("jobs") or max(1, round(CPU_COUNT * size / max(total, 1)))}


def _here(pattern: str, listing: str) -> list[Member]:
    is_glob = glob.escape(pattern) != pattern and not os.path.exists(pattern)
    names = sorted(glob.glob(pattern, recursive=True)) if is_glob else [pattern]
    return [Member(name, absolute(name), _size(LocalFileSystem(), absolute(name)), None, listing) for name in names]


def _at_url(url: str, storage_options: Mapping[str, Any], listing: str) -> list[Member]:
    try:
        filesystem, pattern = fsspec.url_to_fs(url, **storage_options)
        # A question mark starts the query of an HTTP URL.
        wild = pattern.partition("?")[0] if pattern.startswith(("http://", "https://")) else pattern
        is_glob = glob.escape(wild) != wild and not filesystem.exists(pattern)
        paths = sorted(filesystem.glob(pattern)) if is_glob else [pattern]
    # Each filesystem has exceptions of its own.
    except Exception as error:
        raise FileError(f"cannot list {_urls.public(url)} ({_urls.describe(error, url)})") from None
    remote = None if isinstance(filesystem, LocalFileSystem) else filesystem
    # In zip://a.data::runs.zip, the archive is part of the name.
    outer = "".join(url.partition("::")[1:]) if "://" in url.partition("::")[0] else ""
    names = (_urls.public(filesystem.unstrip_protocol(path) + outer) for path in paths)
    return [
        Member(name, path, _size(filesystem, path), remote, listing) for name, path in zip(names, paths, strict=True)
    ]


def _with_distinct_names(members: list[Member]) -> list[Member]:
    """URLs can differ in no more than what their names leave out."""
    names: dict[tuple[str, str, object], str] = {}
    namesakes = Counter[str]()
    for member in members:
        if (key := (member.name, member.path, member.filesystem)) not in names:
            namesakes[member.name] += 1
            names[key] = member.name if namesakes[member.name] == 1 else f"{member.name} ({namesakes[member.name]})"
    return [replace(member, name=names[member.name, member.path, member.filesystem]) for member in members]


def _size(filesystem: fsspec.AbstractFileSystem, path: str) -> int:
    """A directory's trace is in its own files, and its binaries are further down."""
    try:
        about = filesystem.info(path)
        files = filesystem.ls(path, detail=True) if about["type"] == "directory" else [about]
    except Exception:
        # Its task reports that.
        return 0
    return sum(file["size"] or 0 for file in files if file["type"] != "directory")
