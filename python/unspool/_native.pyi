"""The extension module. `words` are a subcommand's own arguments, and `options` those that all share."""

from collections.abc import Callable
from typing import Literal, TypeAlias, final

from unspool.reports import Place

# Takes each message: its severity, which is "note", "warning" or "gaps", and its text.
_Report: TypeAlias = Callable[[str, str], None]
# Its index, and how many there are.
_Part: TypeAlias = tuple[int, int]
# What a recording adds, and why that is nothing if it is.
_Added: TypeAlias = tuple[bytes, str | None]
# What a part of one gives, and whether it has flow and gaps.
_Decoded: TypeAlias = tuple[bytes, bool, bool]
# Its text, its JSON and its table.
_Profile: TypeAlias = tuple[str, str, Batches]

__all__ = [
    "VERSION",
    "Batches",
    "Merge",
    "Parts",
    "Query",
    "Recording",
    "Table",
    "add_sums",
    "check_options",
    "end_streams",
    "main",
]

VERSION: str

def main(line: list[str]) -> int:
    """Runs the command, and gives its exit status."""

def check_options(options: list[str]) -> None:
    """Raises UsageError unless a recording can be opened with these."""

def end_streams() -> None:
    """Makes the streams that other threads read fail, so that Python can shut down."""

def add_sums(first: bytes, others: list[bytes]) -> bytes:
    """Adds up results of `Merge.sum`, which must be in the order of their recordings."""

@final
class Recording:
    """An opened recording. Of the `options` of each method, only those that select count. Reports are JSON."""

    def __new__(cls, path: str, options: list[str], report: _Report) -> Recording: ...
    @property
    def time_unit(self) -> Literal["ns", "ticks"]: ...
    def info(self, options: list[str], report: _Report) -> str: ...
    def stats(self, options: list[str], report: _Report) -> str: ...
    def backtrace(self, words: list[str], options: list[str], report: _Report) -> str: ...
    def slowest(self, words: list[str], options: list[str], report: _Report) -> str: ...
    def profile(self, words: list[str], options: list[str], report: _Report) -> _Profile: ...
    def export(self, words: list[str], options: list[str], report: _Report) -> None: ...
    def locate(self, address: int, pid: int | None, time: int | None) -> Place | None: ...

@final
class Query:
    """A table with the columns that are wanted of it."""

    def __new__(cls, table: str, columns: list[str] | None, source: bool, inlined: bool) -> Query: ...
    @property
    def table(self) -> str: ...
    @property
    def columns(self) -> list[str]: ...
    @property
    def has_parts(self) -> bool: ...
    def __arrow_c_schema__(self) -> object: ...

@final
class Table:
    """A query of a recording. Its schema and its streams are capsules."""

    def __new__(cls, recording: Recording, query: Query, options: list[str], report: _Report) -> Table: ...
    def schema(self) -> object: ...
    def stream(self) -> object: ...
    def read(self) -> Batches: ...

@final
class Batches:
    """The same in memory."""

    def __new__(cls, stream: bytes) -> Batches: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    @property
    def columns(self) -> list[str]: ...
    def __len__(self) -> int: ...
    def schema(self) -> object: ...
    def stream(self) -> object: ...

@final
class Parts:
    """A query of a recording, with what its parts share. Several threads can read them at once."""

    def __new__(cls, recording: Recording, query: Query, options: list[str], report: _Report) -> Parts: ...
    @property
    def is_current(self) -> bool:
        """Whether it can be read, since none of its files has been written over."""

    def read(self, part: _Part, report: _Report) -> tuple[Batches, str | None]:
        """The rows of a part. The first also says why nothing could be decoded in any, if that is so."""

@final
class Merge:
    """A profile or an export of many recordings, which the caller numbers."""

    def __new__(cls, is_export: bool, words: list[str], options: list[str]) -> Merge: ...
    @property
    def has_parts(self) -> bool: ...
    def try_output(self, inputs: list[str]) -> None: ...
    def sum(self, recording: Recording, number: int, options: list[str], report: _Report) -> _Added:
        """Decodes a recording."""

    def part(self, recording: Recording, number: int, part: _Part, options: list[str], report: _Report) -> _Decoded:
        """Decodes a part of it."""

    def join(
        self, recording: Recording, number: int, parts: list[_Decoded], options: list[str], report: _Report
    ) -> _Added:
        """What `sum` gives, from all parts in order."""

    def finish(self, sum: bytes, inputs: list[str], locate: Callable[[int], str], report: _Report) -> _Profile | None:
        """Gives the profile, or writes the file. `locate` gives the path of a recording that must be opened again."""
