"""Prints the shortest time of the package and of the other way, in seconds. `src/python.rs` runs it.

races.py RACE RECORDING SYMFS COMMAND
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
from distributed import Client, LocalCluster

import unspool
import unspool.dask

ROUNDS = 3
RECORDINGS = 200
COLUMNS = ["kind", "function", "duration", "instructions"]
QUERY = """select function, count(*), sum(duration), max(instructions) from {}
    where kind = 'call' group by function order by function"""


def race(ours: Callable[[], object], theirs: Callable[[], object]) -> list[float]:
    """They take turns, and must give the same result."""
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        results = []
        for run, own in zip((ours, theirs), times, strict=True):
            start = time.perf_counter()
            results.append(run())
            own.append(time.perf_counter() - start)
        if results[0] != results[1]:
            sys.exit("the results differ")
    return [min(own) for own in times]


def query(columns: list[str] | None, path: str, symfs: str, command: str, scratch: Path) -> list[float]:
    def by_table() -> object:
        connection = duckdb.connect()
        connection.register("calls", unspool.open(path, symfs=symfs).table("calls", columns))
        return connection.execute(QUERY.format("calls")).fetchall()

    def by_json() -> object:
        with (scratch / "calls.jsonl").open("wb") as lines:
            subprocess.run([command, "calls", path, "--symfs", symfs, "--format=jsonl"], stdout=lines, check=True)
        return duckdb.connect().execute(QUERY.format("read_json(?)"), [lines.name]).fetchall()

    return race(by_table, by_json)


def fleet(goal: str, paths: list[str], symfs: str, command: str, scratch: Path) -> list[float]:
    output = None if goal == "profile" else scratch / f"fleet.{goal}"
    # The workers share a lone recording.
    part_bytes = math.ceil(sum(map(os.path.getsize, paths)) / 2)

    def on_dask() -> object:
        profile = unspool.dask.merge(paths, output, symfs=symfs, part_bytes=part_bytes).profile
        return output.read_bytes() if output else profile and profile.functions

    def by_command() -> object:
        words = ["export", f"--output={output}"] if output else ["profile", "--format=json"]
        printed = subprocess.check_output([command, *words, *paths, "--symfs", symfs, "-j2"])
        return output.read_bytes() if output else json.loads(printed)["functions"]

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        return race(on_dask, by_command)


def main(name: str, path: str, symfs: str, command: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        kind, _, goal = name.partition("-")
        if kind in ("fleet", "lone"):
            times = fleet(goal, [path] * (RECORDINGS if kind == "fleet" else 1), symfs, command, Path(scratch))
        else:
            times = query(COLUMNS if name == "few-columns" else None, path, symfs, command, Path(scratch))
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
