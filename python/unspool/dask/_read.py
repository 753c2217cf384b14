"""A table of a fleet, as a Dask DataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast

import dask.dataframe as dd
import distributed
import pandas as pd
import pyarrow as pa

from unspool._messages import Reporter
from unspool.dask import _fleet
from unspool.errors import Error
from unspool.options import Options, Path, TableName, check_names
from unspool.recording import Recording, query

# Of a recording's file, for a partition of some hundred megabytes at most.
PART_BYTES = {"calls": 4 << 20, "branches": 512 << 10, "blocks": 512 << 10, "instructions": 128 << 10}

# Without these, pandas makes floats of integers that can be null, and so rounds addresses.
DTYPES = {
    pa.uint64(): pd.UInt64Dtype(),
    pa.uint32(): pd.UInt32Dtype(),
    pa.float64(): pd.Float64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.large_string(): pd.StringDtype("pyarrow"),
}


def read(
    paths: Path | Iterable[Path],
    table: TableName,
    columns: Iterable[str] | None = None,
    *,
    source: bool = False,
    inlined: bool = False,
    part_bytes: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> dd.DataFrame:
    """A table of each recording, one after another, with the column `recording` for its name. Nothing is decoded yet.

    `paths` are files, directories, globs or fsspec URLs, for which `storage_options` are. The other arguments are those
    of `Recording.table` and `unspool.open`. Only the columns that a computation uses are decoded.

    `calls`, `branches`, `blocks` and `instructions` have a partition for each `part_bytes` of a recording, and other
    tables have one for each recording. One that cannot be decoded raises a `SkippedWarning` and has no rows, unless
    `strict=True` makes that an error.
    """
    check_names(options, Options.__annotations__)
    if columns is not None:
        columns = [name for name in ([columns] if isinstance(columns, str) else columns) if name != "recording"]
    wanted, portable = query(table, columns, source, inlined), _fleet.portable(options)
    members = _fleet.find(paths, storage_options)
    total = sum(member.size for member in members)
    partitions = []
    for member in members:
        size = PART_BYTES.get(wanted.table, 0) if part_bytes is None else part_bytes
        parts = member.parts(size) if wanted.has_parts else [(0, 1)]
        own = _fleet.with_jobs(portable, member.size / len(parts), total)
        partitions += [_Partition(member, part, wanted.table, wanted.columns, inlined, own) for part in parts]
    meta = _frame(pa.schema(wanted).empty_table(), "")
    return cast(dd.DataFrame, dd.from_map(_decode, partitions, meta=meta, label="unspool", enforce_metadata=False))


@dataclass(frozen=True)
class _Partition:
    member: _fleet.Member
    part: tuple[int, int]
    table: str
    columns: list[str]
    inlined: bool
    options: Mapping[str, Any]


class _WorkerReporter(Reporter):
    def warn(self, warning: Warning) -> None:
        """Warns in the client's process."""
        distributed.warn(str(warning), type(warning))


# Dask passes `columns` where a computation uses only some.
def _decode(partition: _Partition, columns: Sequence[str] | None = None) -> pd.DataFrame:
    name, strict = partition.member.name, partition.options.get("strict", False)
    columns = ["recording", *partition.columns] if columns is None else list(columns)
    wanted = query(partition.table, [column for column in columns if column != "recording"], False, partition.inlined)
    messages: list[tuple[str, str]] = []
    try:
        copy = partition.member.copy()
        recording = Recording(copy.path, partition.options, lambda severity, text: messages.append((severity, text)))
        # Every part has the same messages from opening.
        if partition.part[0] > 0:
            messages.clear()
        rows = pa.table(recording._table(wanted, partition.part, {}).read())
    except Error as error:
        if strict:
            raise type(error)(f"{name}: {error}") from None
        messages.append(("skipped", f"it is left out: {error}"))
        rows = pa.schema(wanted).empty_table()
    for severity, text in messages:
        _WorkerReporter(strict)(severity, f"{name}: {text}")
    return _frame(rows, name)[columns]


def _frame(rows: pa.Table, recording: str) -> pd.DataFrame:
    """Names become strings, since Dask cannot know their categories beforehand."""
    text = pa.large_string()
    # A file's name need not be UTF-8.
    name = pa.scalar(recording.encode(errors="backslashreplace").decode(), text)
    arrays = [array.cast(text) if pa.types.is_dictionary(array.type) else array for array in rows.columns]
    table = pa.table([pa.repeat(name, rows.num_rows), *arrays], names=["recording", *rows.column_names])
    return table.to_pandas(types_mapper=DTYPES.get, use_threads=False)
