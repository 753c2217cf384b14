"""A table of a fleet, as a Dask DataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast

import dask.dataframe as dd
import distributed
import pandas as pd
import pyarrow as pa

from unspool import _native
from unspool._messages import Reporter, in_part
from unspool.dask import _fleet, _skips
from unspool.dask._copies import Copy
from unspool.dask._recent import Recent
from unspool.errors import Error, InputError
from unspool.options import Options, Path, TableName, check_names
from unspool.recording import Recording, query
from unspool.tables import Rows

# Of a recording's file, for a partition of some hundred megabytes at most.
PART_BYTES = {"calls": 4 << 20, "branches": 512 << 10, "blocks": 512 << 10, "instructions": 128 << 10}

# The columns that tell of a row's recording.
ADDED = ("recording", "time_unit")


def read(
    paths: Path | Iterable[Path],
    table: TableName,
    columns: Iterable[str] | None = None,
    *,
    source: bool = False,
    inlined: bool = False,
    part_bytes: int | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> dd.DataFrame:
    """A table of each recording, one after another, with the column `recording` for its name. Nothing is decoded yet.

    `paths` are files, directories, globs or fsspec URLs, for which `storage_options` are. The other arguments are those
    of `Recording.table` and `unspool.open`. Only the columns that a computation uses are decoded. `columns` can also
    name `time_unit`, for a fleet in which some recordings count ticks.

    `calls`, `branches`, `blocks` and `instructions` have a partition for each `part_bytes` of a recording, and other
    tables have one for each recording. One that cannot be decoded raises a `SkippedWarning` and has no rows but its
    gaps, unless `strict=True` makes that an error.
    """
    check_names(options, Options.__annotations__)
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    wanted, portable = _query(table, names, source, inlined), _fleet.portable(options)
    shown = ["recording", *(wanted.columns if names is None else (name for name in names if name != "recording"))]
    size = PART_BYTES.get(wanted.table, 0) if part_bytes is None else _fleet.size_of_part(part_bytes)
    members = _fleet.find(paths, storage_options)
    total = sum(member.size for member in members)
    partitions = []
    for member in members:
        parts = member.parts(size) if wanted.has_parts else [(0, 1)]
        own = _fleet.with_jobs(portable, member.size / len(parts), total)
        partitions += [_Partition(member, part, wanted.table, shown, inlined, own) for part in parts]
    meta = _frame(pa.schema(wanted).empty_table(), "", shown)
    return cast(dd.DataFrame, dd.from_map(_decode, partitions, meta=meta, label="unspool", enforce_metadata=False))


def _query(table: str, columns: Sequence[str] | None, source: bool, inlined: bool) -> _native.Query:
    return query(table, None if columns is None else [name for name in columns if name not in ADDED], source, inlined)


@dataclass(frozen=True)
class _Partition:
    member: _fleet.Member
    part: tuple[int, int]
    table: str
    columns: list[str]
    inlined: bool
    options: Mapping[str, Any]


class _Opened:
    """What the parts of a recording share."""

    def __init__(self, partition: _Partition, wanted: _native.Query) -> None:
        messages: list[tuple[str, str]] = []
        self.messages, self.copy = messages, Copy(partition.member)
        with _skips.without_path(partition.member, self.copy):
            recording = Recording(self.copy.path, partition.options, lambda *message: messages.append(message))
            self.parts = _native.Parts(recording._native, wanted, recording._selecting({}), recording._report)


_OPENED = Recent[_Opened | InputError]()


def _open(partition: _Partition, wanted: _native.Query) -> _Opened:
    if partition.part[1] == 1:
        return _Opened(partition, wanted)

    def make() -> _Opened | InputError:
        try:
            return _Opened(partition, wanted)
        # Downloading it again for each part would not mend it.
        except InputError as error:
            return InputError(*error.args)

    key = (partition.member, partition.member.version(), *wanted.columns)
    opened = _OPENED.get(key, make, lambda it: isinstance(it, InputError) or it.parts.is_current)
    if isinstance(opened, InputError):
        raise InputError(*opened.args)
    return opened


class _WorkerReporter(Reporter):
    def warn(self, warning: Warning) -> None:
        """Warns in the client's process."""
        distributed.warn(str(warning), type(warning))


# Dask passes `columns` where a computation uses only some.
def _decode(partition: _Partition, columns: Sequence[str] | None = None) -> pd.DataFrame:
    member, part, strict = partition.member, partition.part, partition.options.get("strict", False)
    columns = partition.columns if columns is None else list(columns)
    wanted = _query(partition.table, columns, False, partition.inlined)
    (index, count), subject = part, "it"
    messages: list[tuple[str, str]] = []
    try:
        opened = _open(partition, wanted)
        # The first part tells of what holds for all.
        messages += opened.messages if index == 0 else []
        with _skips.without_path(member, opened.copy):
            batches, why_nothing = opened.parts.read(part, lambda *message: messages.append(message))
        rows, problem = pa.table(Rows(batches)), None if why_nothing is None else _skips.of_nothing(why_nothing)
    except Error as error:
        # Other workers may fare better, unless it is damaged. Python shows warnings with the same text once.
        subject = "it" if count == 1 or isinstance(error, InputError) else f"part {index + 1} of {count}"
        rows, problem = pa.schema(wanted).empty_table(), error

    report = _WorkerReporter(strict)
    # The first part of `calls` has the gaps of all.
    for severity, text in messages if partition.table == "calls" else (in_part(it, part) for it in messages):
        report(severity, f"{member.name}: {text}")
    if problem is not None:
        if strict:
            raise type(problem)(f"{member.name}: {problem}")
        report("skipped", f"{member.name}: {subject} is left out: {problem}")
    return _frame(rows, member.name, columns)


def _frame(rows: pa.Table, recording: str, columns: Sequence[str]) -> pd.DataFrame:
    """Names become strings, since Dask cannot know their categories beforehand."""
    text = pa.large_string()
    added = {
        # A file's name need not be UTF-8.
        "recording": recording.encode(errors="backslashreplace").decode(),
        "time_unit": (rows.schema.metadata or {}).get(b"time_unit", b"").decode(),
    }
    arrays = [pa.repeat(pa.scalar(added[name], text), len(rows)) if name in added else rows[name] for name in columns]
    arrays = [array.cast(text) if pa.types.is_dictionary(array.type) else array for array in arrays]
    frame = pa.table(arrays, names=list(columns)).to_pandas(types_mapper=_dtype, use_threads=False)
    return frame if columns else pd.DataFrame(index=pd.RangeIndex(len(rows)))


def _dtype(arrow_type: pa.DataType) -> pd.api.extensions.ExtensionDtype:
    """By itself, pandas makes floats of integers that can be null, and so rounds addresses."""
    return pd.StringDtype("pyarrow") if arrow_type == pa.large_string() else pd.ArrowDtype(arrow_type)
