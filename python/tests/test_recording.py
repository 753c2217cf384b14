import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import unspool
from unspool.options import ExportOptions, Options


@pytest.fixture
def recording(sample):
    return unspool.open(sample.path, **sample.options)


def test_reports_are_the_commands(command, each_sample):
    recording, line = unspool.open(each_sample.path, **each_sample.options), [each_sample.path, *each_sample.flags()]
    assert recording.info() == command.report("info", *line)
    assert recording.stats() == command.report("stats", *line)
    profile = recording.profile(inlined=True)
    assert {**profile.totals, "functions": profile.functions} == command.report("profile", *line, "--inlined")
    assert pa.table(profile) == pa.table(recording.table("functions", inlined=True))
    assert repr(recording.profile()) == command.run("profile", *line).decode().rstrip()


def test_the_slowest_call_leads_to_its_backtrace_and_its_line(command, sample, recording):
    calls = recording.slowest("handle_get", 3)
    wanted = command.report("profile", sample.path, *sample.flags(), "--function=handle_get", "--slowest=3")["slowest"]
    assert [call.pop("arguments") for call in wanted] == [
        ["--tid", str(call["selection"]["tid"]), "--time", call["selection"]["time"]] for call in calls
    ]
    assert [{name: call[name] for name in wanted[0]} for call in calls] == wanted
    assert recording.profile(**calls[0]["selection"]).functions[0]["name"] == "selection_sort"

    [thread] = recording.backtrace(calls[0]["time"] + calls[0]["duration"] // 2)
    assert [frame["function"] for frame in thread["frames"][:3]] == ["selection_sort", "rebuild_index", "find_item"]
    [inlined] = recording.backtrace(calls[0]["time"] + calls[0]["duration"] // 2, inlined=True)
    frame = inlined["frames"][0]
    place = recording.locate(frame["address"])
    assert place == recording.locate(frame["address"], pid=thread["pid"], time=thread["time"])
    assert (place["symbol"], place["file"], place["line"]) == ("selection_sort", frame["file"], frame["line"])
    assert recording.locate(16) is None


@pytest.mark.parametrize(
    "name",
    [
        "a.pftrace",
        "a.folded",
        "a.svg",
        "a.firefox.json",
        "a.pprof",
        "a.drcov",
        "a.info",
        "a.bolt",
        "a.profgen",
        "a.autofdo",
        "a.csv",
        "a.parquet",
    ],
)
def test_each_export_is_the_commands(command, sample, recording, tmp_path, name):
    options = {"table": "calls"} if name in ("a.csv", "a.parquet") else {}
    recording.export(tmp_path / name, **options)
    written = (tmp_path / name).read_bytes()
    command.run(
        "export", sample.path, *sample.flags(), "-o", tmp_path / name, *(f"--table={it}" for it in options.values())
    )
    assert written == (tmp_path / name).read_bytes() != b""


def test_an_export_spares_its_input_and_leaves_no_half(sample, tmp_path):
    shutil.copy(sample.path, tmp_path / "perf.data")
    recording = unspool.open(tmp_path / "perf.data", **sample.options)
    with pytest.raises(unspool.UsageError, match="never overwritten"):
        recording.export(tmp_path / "perf.data", format="folded")
    with pytest.raises(unspool.NoResultError, match="handle_get"):
        recording.export(tmp_path / "a.svg", function="handle_gett")
    assert [path.name for path in tmp_path.iterdir()] == ["perf.data"]
    assert (tmp_path / "perf.data").read_bytes() == sample.path.read_bytes()


def test_an_export_with_gaps_leaves_no_file_if_it_is_strict(sample, tmp_path):
    with pytest.raises(unspool.GapError):
        unspool.open(sample.path, strict=True).export(tmp_path / "a.csv", table="events")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["perf.data", "binary"])
def test_a_file_that_is_written_over_is_an_error_and_one_that_is_replaced_is_none(sample, tmp_path, name):
    folder = shutil.copytree(sample.path.parent, tmp_path / "copy")
    recording = unspool.open(folder / "perf.data", symfs=folder / "symfs")
    stats = recording.stats()
    path = folder / name if name == "perf.data" else next(it for it in folder.glob("symfs/**/*") if it.is_file())
    path.rename(tmp_path / "old")
    path.write_bytes(b"new")
    assert recording.stats() == stats
    (tmp_path / "old").replace(path)
    path.write_bytes(b"")
    for call in (recording.stats, lambda: recording.table("calls").read(), lambda: recording.locate(16)):
        with pytest.raises(unspool.FileError, match="has changed; open the recording again"):
            call()


def test_results_and_questions_can_be_pickled(recording):
    table = recording.table("calls", ["function", "call_site_line"], time=(0, None))
    for rows in (table, table.read(), recording.profile()):
        copy = pickle.loads(pickle.dumps(rows))
        assert (pa.table(copy), copy.columns, repr(copy)) == (pa.table(rows), rows.columns, repr(rows))
    assert pickle.loads(pickle.dumps(recording)).stats() == recording.stats()


def test_a_profile_is_a_table_in_a_notebook_and_names_stay_text(looping, tmp_path):
    trace = looping("a.pt", [3])
    (tmp_path / "code.bin").rename(tmp_path / "<script>.bin")
    page = unspool.open(trace.path, raw=f"{tmp_path}/<script>.bin@0x1000").profile()._repr_html_()
    assert "<th>self_instructions</th>" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_errors_have_types(sample, recording, tmp_path):
    (tmp_path / "text").write_text("some text")
    for error, message, call in [
        (FileNotFoundError, "absent", lambda: unspool.open(tmp_path / "absent")),
        (unspool.InputError, "text", lambda: unspool.open(tmp_path / "text")),
        (unspool.CodeError, "text", lambda: unspool.open(sample.path, elf=tmp_path / "text")),
        (unspool.FileError, "cannot write", lambda: recording.export(tmp_path / "text/a.svg")),
        (unspool.NoResultError, "no trace matches", lambda: recording.table("calls", tid=1).read()),
        (unspool.UsageError, "choose among", lambda: unspool.open(sample.path, symbols="a")),
        (unspool.UsageError, "choose among", lambda: recording.table("calls", symfs="a")),
        (unspool.UsageError, "choose among", lambda: recording.table("calls", ["nothing"])),
        (unspool.UsageError, "choose one of calls", lambda: recording.table("call")),
        (unspool.UsageError, "selects nothing", lambda: recording.table("calls", tid=[])),
        (unspool.UsageError, "is no time", lambda: recording.table("calls", time=(1.5, None))),
        (unspool.UsageError, "later than FROM", lambda: unspool.open(sample.path, time=(2, 1))),
        (unspool.UsageError, "unsigned integer of 64 bits", lambda: recording.locate(-1)),
        (unspool.UsageError, "no path of a local file", lambda: recording.export("-", format="folded")),
        (unspool.UsageError, "needs one", lambda: recording.export(tmp_path / "a.csv", table="calls", columns=[])),
        (ValueError, "possible values: ip, psb", lambda: unspool.open(sample.path, resync="never")),
    ]:
        with pytest.raises(error, match=message) as caught:
            call()
        assert isinstance(caught.value, unspool.Error)


def test_the_wrong_firmware_is_refused_unless_that_is_allowed(looping, tmp_path):
    trace = looping("a.pt", [50] * 100)
    # jmp rax, which no TNT fits.
    (tmp_path / "code.bin").write_bytes(bytes.fromhex("90 ffe0"))
    with pytest.raises(unspool.CodeError, match="does not fit"):
        unspool.open(trace.path, **trace.options)
    with pytest.warns(unspool.GapWarning, match="mismatch"):
        assert unspool.open(trace.path, allow_mismatch=True, **trace.options).stats()["gaps"] > 0


def test_every_option_of_the_command_is_a_keyword(command):
    def flags(name):
        found = re.findall(r"^ +(?:-\w, )?--([a-z-]+)", command.run(name, "-h").decode(), re.MULTILINE)
        # Only a serial device has a rate.
        return {flag.replace("-", "_") for flag in found} - {"help", "baud", "output"}

    assert flags("stats") - {"format"} == set(Options.__annotations__)
    assert flags("export") == {*Options.__annotations__, *ExportOptions.__annotations__}


def test_the_package_installs_the_command_and_imports_no_other(sample):
    line = [Path(sys.executable).with_name("unspool"), "stats", sample.path]
    assert b"66,738" in subprocess.run([*line, *sample.flags()], capture_output=True, check=True).stdout
    assert subprocess.run([*line, "--strict", "--no-such"], capture_output=True, check=False).returncode == 2
    program = "import sys, unspool; assert not {'pyarrow', 'pandas', 'polars', 'duckdb', 'dask'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
