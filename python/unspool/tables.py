"""Tables, which pyarrow, Polars, pandas and DuckDB read by the Arrow PyCapsule interface."""

import html
import json
from collections.abc import Callable
from typing import Any

from unspool import _native

# As many as the command prints.
_SHOWN_ROWS = 30


class _Arrow:
    def __init__(self, native: _native.Table | _native.Batches) -> None:
        self._rows = native

    def __arrow_c_schema__(self) -> object:
        """The columns, as a capsule."""
        return self._rows.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows, as a capsule. Columns keep their own types, whatever is requested."""
        return self._rows.stream()


class Rows(_Arrow):
    """A table in memory."""

    _rows: _native.Batches

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return self._rows.columns

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<unspool.Rows: {len(self)} rows>"


class Table(_Arrow):
    """A table of a recording. It is decoded each time that it is read, a batch at a time."""

    _rows: _native.Table

    def __init__(self, native: _native.Table, query: _native.Query, remake: Callable[[], "Table"]) -> None:
        super().__init__(native)
        self._query, self._remake = query, remake

    def __reduce__(self) -> tuple[Callable[[], "Table"], tuple[()]]:
        return self._remake, ()

    @property
    def columns(self) -> list[str]:
        """The names of its columns."""
        return self._query.columns

    def read(self) -> Rows:
        """Decodes all of it into memory, for any number of queries.

        This raises unspool's own exceptions. Another library that reads the table raises one of its own, with the same
        message.
        """
        return Rows(self._rows.read())

    def __repr__(self) -> str:
        return f"<unspool.Table {self._query.table}: {', '.join(self.columns)}>"


class Profile(Rows):
    """What each function cost. It is the table `functions`, prints as the command does, and shows in a notebook."""

    functions: list[dict[str, Any]]
    """The rows, the costliest first."""

    totals: dict[str, Any]
    """The other fields of `unspool profile --format json`, such as `instructions` and `time_unit`."""

    def __init__(self, text: str, report: str, table: _native.Batches) -> None:
        super().__init__(table)
        self._text = text.rstrip("\n").replace("--top 0 shows all", ".functions has all")
        self.totals = json.loads(report)
        self.functions = self.totals.pop("functions")

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        rows = self.functions[:_SHOWN_ROWS]
        columns = list(dict.fromkeys(name for row in rows for name, value in row.items() if value is not None))
        head = "".join(f"<th>{name}</th>" for name in columns)
        body = "".join(f"<tr>{''.join(_cell(row.get(name)) for name in columns)}</tr>" for row in rows)
        unit = self.totals["time_unit"]
        caption = f"{len(rows)} of {len(self.functions)} functions" + (f", with times in {unit}" if unit else "")
        # The classes keep a notebook from typesetting what lies between two dollar signs in a name.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        )


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return f'<td style="text-align: left"><code>{html.escape(value)}</code></td>'
    return "<td></td>" if value is None else f"<td>{value:,}</td>"
