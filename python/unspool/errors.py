"""Exceptions and warnings. Their messages name an option by its flag: `--buildid-dir` is `buildid_dir=`."""


class Error(Exception):
    """Any failure of unspool."""


class UsageError(Error, ValueError):
    """The arguments are at fault."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file is not there."""


class InputError(Error):
    """The input is damaged, holds no trace, or is of a kind that is not read."""


class CodeError(Error):
    """A file of code cannot be used, or is not the build that ran."""


class NoResultError(Error):
    """Nothing could be decoded, or nothing in the trace answers the question."""


class GapError(Error):
    """The flow has a gap, and `strict=True` was given."""


class RecordingWarning(UserWarning):
    """Something costs a part of a result, such as a damaged file or a missing binary."""


class GapWarning(RecordingWarning):
    """The flow has gaps. The message gives their causes, and what to do about each."""


class SkippedWarning(RecordingWarning):
    """A recording of a fleet is left out."""
