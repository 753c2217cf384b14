"""One recording."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, SupportsIndex, Unpack, cast

from unspool import _native
from unspool._messages import Reporter
from unspool.options import (
    ExportOptions,
    Options,
    Path,
    Selection,
    TableName,
    Time,
    absolute,
    check_names,
    fixed,
    output_path,
    split,
    time_text,
    unsigned,
    with_time_text,
    words,
)
from unspool.reports import Backtrace, Place, SlowCall
from unspool.tables import Profile, Table

# These are searched when flow first enters a binary, and the current directory may have changed by then.
SEARCHED = ("symfs", "buildid_dir", "vmlinux", "kallsyms", "kcore")


def open(path: Path, **options: Unpack[Options]) -> "Recording":
    """Opens a perf.data file or directory, an Arm snapshot or a raw trace.

    It takes the command's options, as in `symfs="sysroot"` or `elf=["boot.elf", "app.elf"]`. Gaps raise a `GapWarning`,
    or with `strict=True` a `GapError`.
    """
    check_names(options, Options.__annotations__)
    return Recording(absolute(path), fixed(options, SEARCHED), Reporter(options.get("strict", False)))


def query(table: str, columns: Iterable[str] | None, source: bool, inlined: bool) -> _native.Query:
    """A table with the columns that are wanted of it."""
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    return _native.Query(table, names, bool(source), bool(inlined))


class Recording:
    """Trace, with the code and the threads that made it. `unspool.open` gives one.

    Most methods take the options that select, such as `tid` and `time`, in place of those that it was opened with. They
    decode without the GIL, Ctrl-C stops them, and several threads can call them at once.
    """

    def __init__(self, path: str, options: Mapping[str, Any], report: Callable[[str, str], None]) -> None:
        self._path, self._options, self._report = path, options, report
        # Only the opened recording knows the unit of a time.
        self._native = _native.Recording(path, words({**options, "time": None}), report)
        _native.check_options(self._selecting({}))

    @property
    def time_unit(self) -> Literal["ns", "ticks"]:
        """What its times count."""
        return self._native.time_unit

    def table(
        self,
        name: TableName,
        columns: Iterable[str] | None = None,
        *,
        source: bool = False,
        inlined: bool = False,
        **selection: Unpack[Selection],
    ) -> Table:
        """A table for pyarrow, Polars, pandas or DuckDB. Nothing is decoded until it is read.

        Only the `columns` that are named are computed. By default those are all but source files and lines, which
        `source` adds. `inlined` gives `calls` and `functions` a frame for each inlined function.
        """
        wanted, chosen = query(name, columns, source, inlined), fixed(selection)
        remake = partial(self.table, name, wanted.columns, inlined=inlined, **chosen)
        return Table(_native.Table(self._native, wanted, self._selecting(chosen), self._report), wanted, remake)

    def info(self, **selection: Unpack[Selection]) -> dict[str, Any]:
        """Its streams, threads and binaries, as `unspool info --format json` gives them."""
        return cast(dict[str, Any], json.loads(self._native.info(self._selecting(selection), self._report)))

    def stats(self, **selection: Unpack[Selection]) -> dict[str, Any]:
        """Totals from a full decode, as `unspool stats --format json` gives them."""
        return cast(dict[str, Any], json.loads(self._native.stats(self._selecting(selection), self._report)))

    def profile(self, *, inlined: bool = False, **selection: Unpack[Selection]) -> Profile:
        """What each function cost."""
        return Profile(*self._native.profile(words({"inlined": inlined}), self._selecting(selection), self._report))

    def slowest(
        self, function: str, count: SupportsIndex = 10, *, inlined: bool = False, **selection: Unpack[Selection]
    ) -> list[SlowCall]:
        """The slowest calls of the functions that match a name or a glob, the slowest first."""
        own = words({"function": function, "slowest": count, "inlined": inlined})
        calls = json.loads(self._native.slowest(own, self._selecting(selection), self._report))["slowest"]
        for call in calls:
            arguments = call.pop("arguments")
            pairs = zip(arguments[::2], arguments[1::2], strict=True)
            call["selection"] = {flag[2:]: value if flag == "--time" else int(value) for flag, value in pairs}
            call.setdefault("instructions", None)
            call.setdefault("position", None)
        return cast(list[SlowCall], calls)

    def backtrace(
        self, at: Time | None = None, *, inlined: bool = False, **selection: Unpack[Selection]
    ) -> list[Backtrace]:
        """Each thread's stack at a time, or else at the end of the selection."""
        own = words({"at": time_text(at, self.time_unit), "inlined": inlined})
        threads = json.loads(self._native.backtrace(own, self._selecting(selection), self._report))["threads"]
        for frame in (frame for thread in threads for frame in thread["frames"]):
            frame.update({name: int(frame[name], 16) for name in ("address", "file_address") if frame[name]})
        return cast(list[Backtrace], threads)

    def locate(
        self, address: SupportsIndex, *, pid: SupportsIndex | None = None, time: SupportsIndex | None = None
    ) -> Place | None:
        """The module, symbol and innermost source line at an address.

        It is `None` if no code is known there, or if different code was there. In that case, say which with `pid` and
        with `time`, an integer as in the column `time`.
        """
        return self._native.locate(
            unsigned("address", address, 64),
            None if pid is None else unsigned("pid", pid, 32),
            None if time is None else unsigned("time", time, 64),
        )

    def export(self, output: Path, **options: Unpack[ExportOptions]) -> None:
        """Writes a file for another tool, as `unspool export` does, in the format that its name implies.

        The file appears whole or not at all, and never in place of an input.
        """
        check_names(options, ExportOptions.__annotations__)
        selection, own = split(options, Selection.__annotations__)
        self._native.export(words({"output": output_path(output), **own}), self._selecting(selection), self._report)

    def __repr__(self) -> str:
        return f"<unspool.Recording {self._path!r}>"

    def __reduce__(self) -> tuple[type["Recording"], tuple[object, ...]]:
        """A copy opens the same path again."""
        return Recording, (self._path, self._options, self._report)

    def _selecting(self, selection: Mapping[str, Any]) -> list[str]:
        check_names(selection, Selection.__annotations__)
        return words(with_time_text({**self._options, **selection}, self.time_unit))
