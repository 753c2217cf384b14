import signal
import subprocess
import sys

import pytest

# Ctrl-C comes from a thread of Python's, which can run only if decoding has released the GIL.
PROGRAM = """
import glob, os, signal, threading, time
import pyarrow, unspool

def is_decoding():
    names = []
    for path in glob.glob("/proc/self/task/*/comm"):
        try:
            names.append(open(path).read())
        except OSError:
            pass
    return "unspool\\n" in names

def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            os._exit(3)
        time.sleep(0.01)

def interrupt():
    wait_until(is_decoding)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
recording = unspool.open("long.pt", raw="code.bin@0x1000")
table = recording.table("instructions", ["address"])
wait_until(lambda: not is_decoding())
threading.Thread(target=interrupt).start()
try:
    try:
        WORK
    finally:
        time.sleep(0.01)
except KeyboardInterrupt:
    wait_until(lambda: not is_decoding())
    print("stopped")
"""


def assert_stops(program, work, long):
    line = [sys.executable, "-c", program.replace("WORK", work)]
    done = subprocess.run(line, cwd=long.path.parent, capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"stopped\n", b"")


@pytest.fixture
def long(looping):
    """Of over a billion instructions."""
    return looping("long.pt", [4000] * 25_000)


@pytest.mark.parametrize(
    "work",
    [
        "recording.export('a.parquet', table='instructions')",
        "recording.profile()",
        "table.read()",
        "pyarrow.table(table)",
    ],
)
def test_ctrl_c_stops_decoding(long, work):
    assert_stops(PROGRAM, work, long)
    assert sorted(path.name for path in long.path.parent.iterdir()) == ["code.bin", "long.pt"]


def test_a_stream_that_is_dropped_stops_decoding(long):
    work = "next(pyarrow.RecordBatchReader.from_stream(table)); time.sleep(30)"
    assert_stops(PROGRAM.replace("wait_until(is_decoding)", "time.sleep(2)"), work, long)


def test_another_signals_handler_can_exit_while_a_library_reads(long):
    program = PROGRAM.replace("os.getpid(), signal.SIGINT", "os.getpid(), signal.SIGTERM")
    program = program.replace("signal.SIGINT, signal.default_int_handler", "signal.SIGTERM, lambda *_: exit()")
    assert_stops(program.replace("except KeyboardInterrupt", "except SystemExit"), "pyarrow.table(table)", long)


def test_python_exits_while_another_librarys_thread_reads(long):
    program = """
import pyarrow, pyarrow.dataset, unspool
table = unspool.open("long.pt", raw="code.bin@0x1000").table("instructions")
print(len(pyarrow.dataset.Scanner.from_batches(pyarrow.RecordBatchReader.from_stream(table)).head(3)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=long.path.parent, timeout=60) == b"3\n"


def test_ctrl_c_ends_the_command(long):
    line = [sys.executable, "-m", "unspool", "insns", long.path, *long.flags()]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (-signal.SIGINT, b"")
