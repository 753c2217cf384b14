"""The recordings of a fleet: finding them, and having them on this machine."""

import functools
import glob
import math
import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import fsspec
from dask.system import CPU_COUNT
from fsspec.implementations.local import LocalFileSystem

from unspool import _native
from unspool.errors import FileError, MissingFileError, UsageError
from unspool.options import Path, absolute, fixed, with_time_text, words
from unspool.recording import SEARCHED


@dataclass(frozen=True)
class Copy:
    """A recording on this machine. One that was downloaded is there for as long as this is."""

    path: str
    directory: tempfile.TemporaryDirectory[str] | None = None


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

    def copy(self) -> Copy:
        """Downloads it if need be."""
        return Copy(self.path) if self.filesystem is None else _download(self)

    def parts(self, part_bytes: int) -> list[tuple[int, int]]:
        """The index of each of its parts, with their number."""
        if part_bytes < 1:
            raise UsageError("part_bytes must be 1 or more")
        count = max(1, math.ceil(self.size / part_bytes))
        return [(index, count) for index in range(count)]


def find(paths: Path | Iterable[Path], storage_options: Mapping[str, Any] | None) -> list[Member]:
    """The recordings that paths, globs and URLs name. Those that match one glob are sorted by name."""
    patterns = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not patterns:
        raise UsageError("there are no paths; give one or more")
    members, listing = [], uuid.uuid4().hex
    for pattern in map(os.fsdecode, patterns):
        found = _at_url(pattern, storage_options or {}, listing) if "://" in pattern else _here(pattern, listing)
        if not found:
            raise MissingFileError(f"no recording matches {pattern}")
        members += found
    return members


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
    filesystem, pattern = fsspec.url_to_fs(url, **storage_options)
    is_glob = glob.escape(pattern) != pattern and not filesystem.exists(pattern)
    paths = sorted(filesystem.glob(pattern)) if is_glob else [pattern]
    remote = None if isinstance(filesystem, LocalFileSystem) else filesystem
    # The name is shown and stored, and the URL may hold a password.
    return [Member(filesystem.unstrip_protocol(path), path, _size(filesystem, path), remote, listing) for path in paths]


def _size(filesystem: fsspec.AbstractFileSystem, path: str) -> int:
    """A directory's trace is in its own files, and its binaries are further down."""
    try:
        about = filesystem.info(path)
        files = filesystem.ls(path, detail=True) if about["type"] == "directory" else [about]
    except OSError:
        # Its task reports that.
        return 0
    return sum(file["size"] or 0 for file in files if file["type"] != "directory")


# The last is kept for the next part of the same recording.
@functools.lru_cache(maxsize=1)
def _download(member: Member) -> Copy:
    assert member.filesystem is not None
    directory = tempfile.TemporaryDirectory(prefix="unspool-")
    path = os.path.join(directory.name, "recording")
    try:
        if member.filesystem.isdir(member.path):
            for file in member.filesystem.find(member.path):
                _download_file(member, file, posixpath.relpath(file, member.path), path)
        else:
            member.filesystem.get_file(member.path, path)
    except OSError as error:
        directory.cleanup()
        raise FileError(f"cannot download it: {error!r}") from error
    return Copy(path, directory)


def _download_file(member: Member, file: str, relative: str, directory: str) -> None:
    assert member.filesystem is not None
    target = os.path.normpath(os.path.join(directory, relative))
    # A server or an archive chooses the names.
    if not target.startswith(directory + os.sep):
        raise OSError(f"{file} lies outside its directory")
    os.makedirs(os.path.dirname(target), exist_ok=True)
    member.filesystem.get_file(file, target)
