"""Decodes hardware processor traces, Intel PT and Arm CoreSight, into Arrow tables.

    import duckdb, unspool

    calls = unspool.open("perf.data").table("calls")
    duckdb.sql("select function, max(duration) from calls group by function").show()

`unspool.dask` does the same for a fleet of recordings.
"""

import atexit

from unspool import _native
from unspool.errors import (
    CodeError,
    Error,
    FileError,
    GapError,
    GapWarning,
    InputError,
    MissingFileError,
    NoResultError,
    RecordingWarning,
    SkippedWarning,
    UsageError,
)
from unspool.options import Options, Selection, TableName
from unspool.recording import Recording, open
from unspool.tables import Profile, Rows, Table

__version__ = _native.VERSION

atexit.register(_native.end_streams)

__all__ = [
    "CodeError",
    "Error",
    "FileError",
    "GapError",
    "GapWarning",
    "InputError",
    "MissingFileError",
    "NoResultError",
    "Options",
    "Profile",
    "Recording",
    "RecordingWarning",
    "Rows",
    "Selection",
    "SkippedWarning",
    "Table",
    "TableName",
    "UsageError",
    "open",
]
