import gc
import os
import threading
import warnings
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import unspool

LISTED = ["calls", "functions", "edges", "branches", "instructions", "events", "threads"]


def known(table):
    return [{name: value for name, value in row.items() if value is not None} for row in pa.table(table).to_pylist()]


@pytest.mark.parametrize("name", LISTED)
def test_a_table_has_the_rows_of_the_commands_json(command, each_sample, name):
    table = unspool.open(each_sample.path, **each_sample.options).table(name, source=True)
    assert known(table) == command.rows(name, each_sample.path, *each_sample.flags()) != []


@pytest.mark.parametrize("name", ["calls", "functions", "events"])
@pytest.mark.parametrize(("trace", "options"), [("swo.bin", {"protocol": "itm"}), ("etm.bin", {"core": "cortex-m7"})])
def test_so_has_a_table_of_firmware(command, repository, trace, options, name):
    folder = repository / "samples/cortex-m"
    options = {**options, "elf": folder / "firmware.elf", "clock": "16MHz"}
    flags = [f"--{option}={value}" for option, value in options.items()]
    table = unspool.open(folder / trace, **options).table(name, source=True)
    assert known(table) == command.rows(name, folder / trace, *flags) != []


@pytest.mark.parametrize("name", [*LISTED, "blocks"])
def test_each_library_reads_the_same(sample, name, tmp_path):
    recording = unspool.open(sample.path, **sample.options)
    table = recording.table(name)
    arrow = pa.table(table)
    arrow.validate(full=True)
    assert arrow.column_names == table.columns
    assert arrow.schema.metadata == {b"time_unit": b"ns"}
    rows = arrow.to_pylist()
    assert pl.DataFrame(table).to_dicts() == rows
    assert duckdb.from_arrow(table).fetchall() == [tuple(row.values()) for row in rows]
    assert pd.DataFrame.from_arrow(table).shape == arrow.shape
    assert len(table.read()) == len(rows)
    recording.export(tmp_path / "a.parquet", table=name)
    assert pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pylist() == rows


def test_only_the_named_columns_come_with_their_types(sample):
    table = unspool.open(sample.path, **sample.options).table(
        "calls", columns=["call_site", "function", "call_site_line"]
    )
    assert pa.schema(table).types == [pa.uint64(), pa.dictionary(pa.int32(), pa.string()), pa.uint32()]
    assert pa.table(table).column_names == ["call_site", "function", "call_site_line"]


def test_a_selection_is_the_commands_and_leaves_other_tables_alone(command, sample):
    recording = unspool.open(sample.path, **sample.options)
    whole = recording.table("branches", source=True)
    [call] = recording.slowest("handle_get", 1)
    start, end = call["time"] - 5000, call["time"] + 5000
    span = f"{start // 10**9}.{start % 10**9:09}..{end // 10**9}.{end % 10**9:09}"
    wanted = command.rows("branches", sample.path, *sample.flags(), f"--time={span}", f"--tid={call['tid']}")
    assert known(recording.table("branches", source=True, time=(start, end), tid=[call["tid"], 1])) == wanted
    assert known(unspool.open(sample.path, time=span, **sample.options).table("branches", source=True)) == wanted
    assert 0 < len(wanted) < len(known(whole))


def test_a_table_outlives_its_recording_and_the_current_directory(sample, monkeypatch, tmp_path):
    monkeypatch.chdir(sample.path.parent)
    table = unspool.open("perf.data", symfs="symfs").table("blocks", ["instructions"])
    monkeypatch.chdir(tmp_path)
    gc.collect()
    assert sum(pa.table(table)["instructions"].to_pylist()) == 66738


def test_threads_read_one_recording_at_once(sample):
    table, counts = unspool.open(sample.path, **sample.options).table("instructions"), []
    threads = [threading.Thread(target=lambda: counts.append(pa.table(table).num_rows)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == [66738] * 4


def test_gaps_warn_and_are_rows(sample):
    with pytest.warns(unspool.GapWarning, match="(?s)missing-code.*--symfs"):
        events = pa.table(unspool.open(sample.path).table("events", ["kind", "cause"])).to_pylist()
    with pytest.warns(unspool.GapWarning) as caught:
        unspool.open(sample.path).table("events").read()
    assert caught[0].filename == __file__
    assert {"kind": "gap", "cause": "missing-code"} in events


def test_strict_makes_gaps_an_error_for_every_reader(sample):
    table = unspool.open(sample.path, strict=True).table("events")
    with pytest.raises(unspool.GapError, match="missing-code"):
        table.read()
    with pytest.raises(pa.ArrowException, match="GapError"):
        pa.table(table)
    with pytest.raises(duckdb.Error, match="GapError"):
        duckdb.from_arrow(table).fetchall()


CASES = ["generated/pt-overflow", "generated/etm-hello", "system/sys-task", "arm/TC2", "arm/itm_only_csformat"]


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("case", "name"),
    [
        *((case, name) for case in CASES for name in ["calls", "functions", "edges", "events", "threads"]),
        ("system/sys-task", "branches"),
    ],
)
def test_tables_of_the_corpus_have_the_rows_of_the_json(command, case, name):
    path = Path(os.environ["UNSPOOL_CORPUS"]) / case
    options = {} if case.startswith("arm") else {"symfs": path.parent / "symfs"}
    path = path / "perf.data" if options else path
    flags = [f"--symfs={symfs}" for symfs in options.values()]
    with warnings.catch_warnings(action="ignore"):
        try:
            rows = known(unspool.open(path, **options).table(name, source=True).read())
        except unspool.NoResultError:
            command.run("profile" if name == "functions" else name, path, *flags, status=1)
        else:
            assert rows == command.rows(name, path, *flags)
