import os
import pickle
import shutil
import signal
import tarfile
import tempfile
import warnings
import zipfile
from pathlib import Path

import dask
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import unspool
import unspool.dask
from unspool.dask import _urls


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def fleet(sample, tmp_path):
    """More recordings than one task adds up."""
    (tmp_path / "runs").mkdir()
    return [shutil.copy(sample.path, tmp_path / f"runs/{number:02}.data") for number in range(20)]


def report(merged):
    return {**merged.profile.totals, "functions": merged.profile.functions}


def rows(frame):
    return pa.Table.from_pandas(frame.compute(), preserve_index=False).to_pylist()


def test_read_names_each_rows_recording_on_the_local_scheduler(sample, fleet, tmp_path):
    frame = unspool.dask.read(tmp_path / "runs/0[0-2].data", "calls", **sample.options)
    calls = pa.table(unspool.open(sample.path, **sample.options).table("calls")).to_pylist()
    assert rows(frame) == [{"recording": str(path), **call} for path in fleet[:3] for call in calls]
    assert frame.dtypes.to_dict() == frame.compute().dtypes.to_dict()
    assert frame["recording"].value_counts().compute().to_dict() == {str(path): len(calls) for path in fleet[:3]}
    assert len(frame) == 3 * len(calls)


def test_read_is_lazy_and_decodes_only_the_columns_that_are_used(sample, fleet, monkeypatch):
    decoded, parts = [], unspool._native.Parts
    monkeypatch.setattr(unspool._native, "Parts", lambda *args: decoded.append(args[1].columns) or parts(*args))
    frame = unspool.dask.read(fleet[:2], "blocks", **sample.options)
    assert decoded == []
    assert frame["instructions"].sum().compute() == 2 * 66738
    assert decoded == [["instructions"]] * 2


def test_read_gives_percentiles_and_units(sample, fleet, repository):
    frame = unspool.dask.read(fleet[:1], "calls", ["function", "duration", "time_unit"], **sample.options)
    durations = frame[frame["function"] == "handle_get"]["duration"]
    assert durations.quantile(1.0).compute() == durations.describe().compute()["max"] == 9557
    assert frame["time_unit"].unique().compute().tolist() == ["ns"]


def test_parts_are_of_the_recording_as_it_is_now(looping):
    trace = looping("a.pt", [3] * 100)
    frame = unspool.dask.read(trace.path, "blocks", part_bytes=1000, **trace.options)
    before = len(frame.compute())
    os.utime(trace.path.with_name("code.bin"), (1, 1))
    assert len(frame.compute()) == before
    looping("b.pt", [3] * 200).path.replace(trace.path)
    assert len(frame.compute()) == 2 * before
    trace.path.write_bytes(b"junk")
    with pytest.warns(unspool.SkippedWarning, match="it is left out"):
        assert len(frame.partitions[1].compute()) == 0


def test_the_parts_of_a_recording_open_it_once_in_a_process(sample, monkeypatch):
    opened, parts = [], unspool._native.Parts
    monkeypatch.setattr(unspool._native, "Parts", lambda *args: opened.append(1) or parts(*args))
    frame = unspool.dask.read(sample.path, "calls", part_bytes="2kB", **sample.options)
    assert len(frame.compute()) == len(unspool.open(sample.path, **sample.options).table("calls").read())
    assert (frame.npartitions > 2, opened) == (True, [1])


@pytest.mark.parametrize("part_bytes", [2000, 1 << 30])
@pytest.mark.parametrize("table", ["calls", "branches"])
def test_a_recording_with_nothing_in_it_has_one_reason_however_it_is_cut(sample, tmp_path, table, part_bytes):
    (tmp_path / "junk.data").write_bytes(b"x" * 9000)
    for path, options, error in [
        (sample.path, {"tid": 1}, unspool.NoResultError),
        (tmp_path / "junk.data", {}, unspool.InputError),
    ]:
        with pytest.warns(unspool.SkippedWarning, match="it is left out") as caught:
            assert len(unspool.dask.read(path, table, part_bytes=part_bytes, **options, **sample.options)) == 0
        assert len({str(warning.message) for warning in caught}) == 1
        with pytest.raises(error, match=path.name):
            unspool.dask.read(path, table, part_bytes=part_bytes, strict=True, **options, **sample.options).compute()


@pytest.mark.parametrize("table", ["calls", "branches", "blocks", "instructions"])
def test_workers_share_the_rows_of_a_large_recording(client, looping, table):
    # Padding after each short call spreads few rows over several jobs.
    large = looping("large.pt", [number % 5 for number in range(600)])
    large.path.write_bytes(large.path.read_bytes().replace(b"\x0a\x01", b"\x0a\x01" + bytes(500)))
    frame = unspool.dask.read(large.path, table, part_bytes=100_000, **large.options)
    assert sum(count > 0 for count in frame.map_partitions(len).compute()) == frame.npartitions == 4
    whole = pa.table(unspool.open(large.path, **large.options).table(table))
    assert rows(frame.drop(columns="recording")) == whole.to_pylist()


def test_a_merged_profile_is_the_commands_with_its_percentiles(client, command, looping):
    # Together they have more distinct durations than are kept exactly.
    traces = [looping(f"{number}.pt", range(40 * number, 40 * number + 60)) for number in range(30)]
    paths = [trace.path for trace in traces]
    merged = unspool.dask.merge(paths, **traces[0].options)
    assert report(merged) == command.report("profile", *paths, *traces[0].flags())
    assert any(row["median"] and row["median"] < row["p99"] < row["longest"] for row in merged.profile.functions)
    assert (merged.added, merged.skipped) == (list(map(str, paths)), {})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.svg", {"weight": "time"}),
        ("a.folded", {"function": "handle_get", "weight": "instructions"}),
        *(
            (name, {})
            for name in ["a.pprof", "a.firefox.json", "a.info", "a.drcov", "a.bolt", "a.profgen", "a.autofdo"]
        ),
    ],
)
def test_a_merged_export_is_the_commands(client, command, sample, fleet, tmp_path, name, options):
    assert unspool.dask.merge(tmp_path / "runs/*", tmp_path / name, **options, **sample.options).profile is None
    written = (tmp_path / name).read_bytes()
    flags = [f"--{option}={value}" for option, value in options.items()]
    command.run("export", *fleet, *sample.flags(), *flags, "-o", tmp_path / name)
    assert written == (tmp_path / name).read_bytes() != b""


def test_workers_share_the_counting_of_a_large_recording(client, command, looping, tmp_path):
    large = looping("large.pt", [2000 + number for number in range(400)])
    merged = unspool.dask.merge([large.path] * 2, tmp_path / "a.bolt", part_bytes=100_000, **large.options)
    assert merged.added == [str(large.path)] * 2
    wanted = command.run("export", large.path, large.path, *large.flags(), "--format=bolt", "-o-")
    assert (tmp_path / "a.bolt").read_bytes() == wanted


def test_workers_share_the_stacks_of_a_large_recording(client, command, looping, tmp_path):
    large = looping("large.pt", [2000 + number for number in range(400)])
    client.cluster.scheduler.transition_log.clear()
    merged = unspool.dask.merge(large.path, part_bytes=100_000, **large.options)
    done = {step.key for step in client.cluster.scheduler.transition_log if step.finish == "memory"}
    assert sum("decode" in key for key in done) == 9
    assert report(merged) == command.report("profile", large.path, *large.flags())
    unspool.dask.merge(large.path, tmp_path / "a.folded", part_bytes=100_000, **large.options)
    assert (tmp_path / "a.folded").read_bytes() == command.run(
        "export", large.path, *large.flags(), "--format=folded", "-o-"
    )
    assert pickle.loads(pickle.dumps(merged)).profile.functions == merged.profile.functions


def test_threads_take_turns_with_an_archive(sample, fleet, tmp_path):
    with tarfile.open(tmp_path / "runs.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "runs", "runs")
    with dask.config.set(scheduler="threads", num_workers=8):
        merged = unspool.dask.merge(f"tar://runs/*::{tmp_path}/runs.tar.gz", **sample.options)
    assert merged.profile.totals["instructions"] == len(fleet) * 66738


def test_a_download_that_fails_is_named_and_leaves_nothing(sample, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as archive:
        archive.write(sample.path, "a.data")
        archive.write(sample.path, "b.data")
    damaged = bytearray((tmp_path / "runs.zip").read_bytes())
    damaged[200] ^= 0xFF
    (tmp_path / "runs.zip").write_bytes(damaged)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.warns(unspool.SkippedWarning, match="a.data.*cannot download it: BadZipFile"):
        merged = unspool.dask.merge(f"zip://*::{tmp_path}/runs.zip", **sample.options)
    assert merged.profile.totals["instructions"] == 66738
    assert list(tmp_path.glob("unspool-*")) == []


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://user:secret@host/a.data?token=secret", "https://host/a.data"),
        ("http://secret@host/a@b.data", "http://host/a@b.data"),
        ("zip://a.data::ftp://user:se@cret@host/a.zip", "zip://a.data::ftp://host/a.zip"),
        ("sftp://me@corp.com:se cret@host:22/a@b", "sftp://host:22/a@b"),
        ("s3://key:se/cret@bucket/a.data", "s3://bucket/a.data"),
        ("HTTPS://host:80/a b@c?token=secret", "HTTPS://host:80/a b@c"),
        ("abfs://container@account/a?.data", "abfs://container@account/a?.data"),
    ],
)
def test_a_name_has_no_password_or_token(url, name):
    assert _urls.public(url) == name
    assert "cret" not in _urls.describe(OSError(f"{url}, or {url.replace(' ', '%20')}"), url)


def test_small_recordings_that_share_a_task_keep_their_own_fates(command, sample, tmp_path):
    (tmp_path / "junk.data").write_bytes(b"x" * 100)
    paths = [sample.path] * 70 + [tmp_path / "junk.data"] + [sample.path] * 30
    with pytest.warns(unspool.SkippedWarning, match="junk.data"):
        merged = unspool.dask.merge(paths, tmp_path / "a.folded", **sample.options)
    assert (len(merged.added), list(merged.skipped)) == (100, [str(paths[70])])
    wanted = command.run("export", *[sample.path] * 100, *sample.flags(), "--format=folded", "-o-")
    assert (tmp_path / "a.folded").read_bytes() == wanted


def test_urls_name_recordings(command, sample, fleet, tmp_path):
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as archive:
        archive.write(sample.path, "runs/a.data")
        archive.write(sample.path, "runs/b/data")
    paths = [f"zip://runs/*::{tmp_path}/runs.zip", f"file://{tmp_path}/runs/00.*"]
    merged = unspool.dask.merge(paths, tmp_path / "a.info", **sample.options)
    assert merged.added == [
        *(f"zip://runs/{name}::{tmp_path}/runs.zip" for name in ("a.data", "b")),
        f"file://{fleet[0]}",
    ]
    assert (tmp_path / "a.info").read_bytes() == command.run(
        "export", *fleet[:3], *sample.flags(), "--format=lcov", "-o-"
    )
    assert (
        unspool.dask.read(paths, "blocks", part_bytes=5000, **sample.options)["instructions"].sum().compute()
        == 3 * 66738
    )


def test_a_damaged_recording_is_named_and_the_rest_go_on(client, command, sample, fleet, tmp_path):
    Path(fleet[1]).write_bytes(sample.path.read_bytes()[:50])
    paths = [*fleet[:3], tmp_path / "absent.data"]
    with pytest.warns(unspool.SkippedWarning) as caught:
        merged = unspool.dask.merge(paths, **sample.options)
    assert (
        [str(it.message).partition(": ")[0] for it in caught] == list(merged.skipped) == [str(paths[1]), str(paths[3])]
    )
    assert report(merged) == command.report("profile", fleet[0], fleet[2], *sample.flags())

    frame = unspool.dask.read(fleet[:3], "functions", **sample.options)
    with pytest.warns(unspool.SkippedWarning, match="01.data: it is left out"):
        assert frame["self_instructions"].sum().compute() == 2 * 66738

    with pytest.raises(unspool.InputError, match=r"01\.data"):
        unspool.dask.merge(paths, strict=True, **sample.options)
    with pytest.raises(unspool.InputError, match=r"01\.data"):
        unspool.dask.read(fleet[:3], "functions", strict=True, **sample.options).compute()


def test_gaps_name_their_recording_and_nothing_is_no_result(fleet, tmp_path):
    with pytest.warns(unspool.RecordingWarning) as caught, pytest.raises(unspool.NoResultError):
        unspool.dask.merge(fleet[:2], tmp_path / "a.svg")
    assert [str(it.message).partition(": ")[0] for it in caught if it.category is unspool.GapWarning] == list(
        map(str, fleet[:2])
    )
    with pytest.raises(unspool.GapError, match=r"00\.data"):
        unspool.dask.read(fleet[:1], "events", strict=True).compute()
    assert all("all gaps" in str(it.message) for it in caught if it.category is unspool.SkippedWarning)
    assert not (tmp_path / "a.svg").exists()


def test_wrong_arguments_fail_before_any_work(sample, fleet, tmp_path):
    for error, message, call in [
        (FileNotFoundError, "no recording matches", lambda: unspool.dask.read(tmp_path / "*.none", "calls")),
        (unspool.UsageError, "choose one of", lambda: unspool.dask.read(fleet, "calls", protocol="none")),
        (unspool.UsageError, "shows one recording", lambda: unspool.dask.merge(fleet, tmp_path / "a.pftrace")),
        (unspool.UsageError, "never overwritten", lambda: unspool.dask.merge(fleet, fleet[3], format="folded")),
        (FileNotFoundError, "there is no", lambda: unspool.dask.read(tmp_path / "typo.data", "calls")),
        (unspool.UsageError, "shows one recording", lambda: unspool.dask.merge(fleet, tmp_path / "a.parquet")),
        (unspool.UsageError, "no path of a local file", lambda: unspool.dask.merge(fleet, "memory://a.svg")),
        (unspool.UsageError, "takes a size", lambda: unspool.dask.merge(fleet, part_bytes=0)),
        (unspool.UsageError, "give an output", lambda: unspool.dask.merge(fleet, weight="time")),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("work", ["merge", "read"])
def test_a_worker_that_is_killed_costs_a_retry_and_nothing_counts_twice(client, command, sample, fleet, tmp_path, work):
    class Killer(WorkerPlugin):
        """Kills the first worker to have finished three tasks, whose results go with it."""

        finished = 0

        def transition(self, key, start, finish, **kwargs):
            self.finished += (start, finish) == ("executing", "memory")
            if self.finished == 3:
                try:
                    (tmp_path / "killed").touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    before = set(client.run(os.getpid).values())
    client.register_plugin(Killer(), name="killer")
    wanted = command.report("profile", *fleet, *sample.flags())
    if work == "merge":
        assert report(unspool.dask.merge(fleet, **sample.options)) == wanted
    else:
        functions = unspool.dask.read(fleet, "functions", **sample.options)
        assert functions["self_instructions"].sum().compute() == wanted["instructions"]
    client.wait_for_workers(2)
    client.unregister_worker_plugin("killer")
    assert len(before - set(client.run(os.getpid).values())) == 1


@pytest.mark.corpus
@pytest.mark.parametrize("name", [None, "a.folded", "a.pprof", "a.info"])
@pytest.mark.parametrize("kind", ["generated", "system"])
def test_merges_of_the_corpus_are_the_commands(client, command, tmp_path, kind, name):
    corpus = Path(os.environ["UNSPOOL_CORPUS"]) / kind
    paths, symfs = sorted(corpus.glob("*/perf.data")), corpus / "symfs"
    with warnings.catch_warnings(action="ignore"):
        merged = unspool.dask.merge(paths, name and tmp_path / name, symfs=symfs, part_bytes=300_000)
    assert len(merged.added) > 5
    if name is None:
        assert report(merged) == command.report("profile", *paths, "--symfs", symfs)
    else:
        written = (tmp_path / name).read_bytes()
        command.run("export", *paths, "--symfs", symfs, "-o", tmp_path / name)
        assert written == (tmp_path / name).read_bytes()


@pytest.mark.corpus
@pytest.mark.parametrize("case", ["generated/pt-overflow", "generated/etm-hello", "system/sys-user", "system/sys-task"])
def test_parts_of_the_calls_of_the_corpus_are_the_whole(case):
    path = Path(os.environ["UNSPOOL_CORPUS"]) / case
    options, path = {"symfs": path.parent / "symfs"}, path / "perf.data"
    with warnings.catch_warnings(action="ignore"):
        whole = pa.table(unspool.open(path, **options).table("calls"))
        parts = unspool.dask.read(path, "calls", part_bytes=path.stat().st_size // 7, **options)
        assert rows(parts.drop(columns="recording")) == whole.to_pylist() != []


@pytest.mark.corpus
def test_calls_that_only_wait_in_the_selected_time_are_no_empty_recording():
    path = Path(os.environ["UNSPOOL_CORPUS"]) / "system/sys-go/perf.data"
    options = {"symfs": path.parent.parent / "symfs"}
    with warnings.catch_warnings(action="ignore"):
        events = pa.table(unspool.open(path, **options).table("calls", ["kind", "time", "duration"])).to_pylist()
        waits = sorted((row for row in events if row["kind"] == "untraced"), key=lambda row: row["duration"])
        for wait in waits[-8:]:
            options["time"] = (wait["time"] + wait["duration"] // 2, wait["time"] + wait["duration"] // 2 + 1)
            whole = unspool.open(path, **options).table("calls").read()
            warnings.simplefilter("error", unspool.SkippedWarning)
            assert len(unspool.dask.read(path, "calls", part_bytes="150kB", **options).compute()) == len(whole) > 0
