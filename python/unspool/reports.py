"""The dictionaries that a recording gives. Their keys are the command's JSON fields, and addresses are integers."""

from typing import TypedDict

from unspool.options import Selection


class Place(TypedDict):
    """What lies at an address."""

    module: str
    file_address: int | None
    symbol: str | None
    symbol_offset: int | None
    file: str | None
    line: int | None


class Frame(TypedDict):
    """A frame of a stack."""

    function: str
    module: str
    address: int | None
    file_address: int | None
    file: str | None
    line: int | None
    entrance: str


class Backtrace(TypedDict):
    """The stack of a thread, with the innermost frame first."""

    pid: int | None
    tid: int | None
    comm: str | None
    stream: str | None
    task: int | None
    task_name: str | None
    time: int | None
    frames: list[Frame]


class SlowCall(TypedDict):
    """One call. Its `selection` picks it out, as in `recording.table("calls", **call["selection"])`."""

    name: str
    pid: int | None
    tid: int | None
    time: int | None
    duration: int | None
    instructions: int | None
    cycles: int | None
    ipc: float | None
    position: int | None
    selection: Selection
