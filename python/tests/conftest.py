"""Recordings, and the command to compare with."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


@dataclass
class Input:
    """A recording, with its options."""

    path: Path
    options: dict

    def flags(self):
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]


class Command:
    """The command that the package installs."""

    def run(self, *words, status=0):
        done = subprocess.run([sys.executable, "-m", "unspool", *map(str, words)], capture_output=True, check=False)
        assert done.returncode == status, done.stderr.decode()
        return done.stdout

    def report(self, *words):
        return json.loads(self.run(*words, "--format=json"))

    def rows(self, table, path, *flags):
        """What a table must hold, without the values that are not known."""
        if table in ("functions", "threads"):
            objects = self.report("profile" if table == "functions" else "info", path, *flags)[table]
        else:
            listing = self.run(
                "insns" if table == "instructions" else table, path, *flags, "--format=jsonl", "--source"
            )
            objects = map(json.loads, listing.splitlines())
        return [self.row(table, fields) for fields in objects]

    @staticmethod
    def row(table, fields):
        if fields.get("kind") == "gap" and table in ("branches", "instructions"):
            kept = ("kind", "stream", "cpu", "pid", "tid", "comm", "time", "cause")
            fields = {name: fields.get(name) for name in kept}
        is_hex = lambda value: isinstance(value, str) and value.startswith("0x")  # noqa: E731
        return {name: int(value, 16) if is_hex(value) else value for name, value in fields.items() if value is not None}


@pytest.fixture(scope="session")
def command():
    return Command()


@pytest.fixture(scope="session")
def repository():
    return REPOSITORY


def sample_of(name):
    return Input(REPOSITORY / "samples" / name / "perf.data", {"symfs": REPOSITORY / "samples" / name / "symfs"})


@pytest.fixture(scope="session")
def sample():
    return sample_of("x86-64")


@pytest.fixture(scope="session", params=["x86-64", "aarch64"])
def each_sample(request):
    return sample_of(request.param)


@pytest.fixture
def looping(tmp_path):
    """Makes raw Intel PT in which `main` calls a loop once for each of `turns`, which goes round six times as often."""
    # main: call work; syscall.  work: dec ecx; jne work; ret
    (tmp_path / "code.bin").write_bytes(bytes.fromhex("e802000000 0f05 ffc9 75fc c3"))

    def make(name, turns):
        # PSB, MODE.Exec, PSBEND and TIP.PGE; then TNTs; then a TNT that leaves the loop and returns, and TIP.PGD.
        start, end = bytes.fromhex("0282" * 8 + "9901 0223 310010"), bytes.fromhex("0a 01")
        (tmp_path / name).write_bytes(b"".join(start + b"\xfe" * count + end for count in turns))
        return Input(tmp_path / name, {"raw": f"{tmp_path / 'code.bin'}@0x1000"})

    return make
