"""A recording on this machine, which may have had to be downloaded."""

import contextlib
import os
import posixpath
import shutil
import tempfile
import threading
import weakref

import distributed
import fsspec

from unspool.dask import _urls
from unspool.dask._fleet import Member
from unspool.errors import FileError

# Some filesystems, such as an archive's, read all their files through one position.
_ONE_AT_A_TIME = threading.Lock()


class Copy:
    """A download is there for as long as this is."""

    def __init__(self, member: Member) -> None:
        self.path = member.path
        if member.filesystem is None:
            return
        directory = tempfile.mkdtemp(prefix="unspool-", dir=_scratch())
        remove = weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        self.path = os.path.join(directory, "recording")
        try:
            with contextlib.nullcontext() if member.filesystem.async_impl else _ONE_AT_A_TIME:
                _download(member.filesystem, member.path, self.path)
        # Each filesystem has exceptions of its own.
        except Exception as error:
            remove()
            raise FileError(f"cannot download it: {_urls.describe(error, member.path)}") from None


def _scratch() -> str | None:
    """Dask removes a worker's directory even if that is killed."""
    try:
        return distributed.get_worker().local_directory
    except ValueError:
        return None


def _download(filesystem: fsspec.AbstractFileSystem, source: str, target: str) -> None:
    if not filesystem.isdir(source):
        filesystem.get_file(source, target)
        return
    for file in filesystem.find(source):
        path = os.path.normpath(os.path.join(target, posixpath.relpath(file, source)))
        # A server or an archive chooses the names.
        if not path.startswith(target + os.sep):
            raise OSError(f"{file} lies outside its directory")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        filesystem.get_file(file, path)
