"""A fleet, reduced to one profile or one file.

Each task depends on its inputs alone and changes nothing, so Dask can run it again without counting anything twice.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar, Unpack

from dask.delayed import Delayed, delayed

from unspool import _native
from unspool._messages import Reporter, in_part
from unspool.dask import _fleet, _skips
from unspool.dask._copies import Copy
from unspool.errors import Error, NoResultError, UsageError
from unspool.options import FormatOptions, MergeOptions, Path, check_names, output_path, split, words
from unspool.recording import Recording
from unspool.tables import Profile

PART_BYTES = 64 << 20
# How many sums one task adds up.
FAN_IN = 16
# A task costs a few milliseconds, so small recordings share one up to this size, unless that leaves too few.
BUNCH_BYTES = 2 << 20
LEAST_TASKS = 32

_T = TypeVar("_T")


@dataclass(frozen=True)
class Merged:
    """The result of `merge`."""

    profile: Profile | None
    """The profile, unless a file was written."""

    added: list[str]
    """The names of the recordings that it is the sum of."""

    skipped: dict[str, str]
    """The names of the others, each with the reason."""

    def _repr_html_(self) -> str | None:
        return None if self.profile is None else self.profile._repr_html_()


def merge(
    paths: Path | Iterable[Path],
    output: Path | None = None,
    *,
    part_bytes: int | str = PART_BYTES,
    storage_options: Mapping[str, Any] | None = None,
    **options: Unpack[MergeOptions],
) -> Merged:
    """Adds up recordings, with just the result of `unspool profile` or, given an `output`, of `unspool export`.

    `paths` are files, directories, globs or fsspec URLs, for which `storage_options` are. The options are those of
    `unspool.open` and `Recording.export`. This process writes the file, and needs the same binaries as the workers.

    Workers share a local recording in parts of `part_bytes`, unless `inlined` is given. A recording that cannot be
    decoded raises a `SkippedWarning`, unless `strict=True` makes that an error.
    """
    check_names(options, MergeOptions.__annotations__)
    own, reading = split(options, FormatOptions.__annotations__)
    if output is None and (others := [name for name in own if name != "inlined" and own[name] is not None]):
        raise UsageError(f"{others[0]} applies to a file; give an output")
    own_words = words({"output": None if output is None else output_path(output), **own})
    goal = _Goal(output is not None, own_words, _fleet.portable(reading))
    native, members = goal.native(), _fleet.find(paths, storage_options)
    inputs = [member.path if member.filesystem is None else member.name for member in members]
    native.try_output(inputs)

    result: _Sum = _graph(goal, members, _fleet.size_of_part(part_bytes) if native.has_parts else None).compute()

    report = Reporter(options.get("strict", False))
    for number, error in result.skipped.items():
        if report.strict:
            raise type(error)(f"{members[number].name}: {error}")
        report("skipped", f"{members[number].name}: it is left out: {error}")
    for number, severity, text in result.messages:
        report(severity, f"{members[number].name}: {text}")
    if result.data is None or not result.added:
        raise NoResultError("nothing could be decoded: see the warnings")

    # Debug information is read from these until the end.
    copies: list[Copy] = []

    def locate(number: int) -> str:
        copies.append(Copy(members[number]))
        return copies[-1].path

    profile = native.finish(result.data, inputs, locate, report)
    skipped = {members[number].name: str(error) for number, error in result.skipped.items()}
    return Merged(profile and Profile(*profile), [members[number].name for number in result.added], skipped)


@dataclass(frozen=True)
class _Goal:
    is_export: bool
    words: list[str]
    options: Mapping[str, Any]

    def native(self) -> _native.Merge:
        return _native.Merge(self.is_export, self.words, words({**self.options, "time": None}))


@dataclass
class _Sum:
    """Of some recordings, which go by their numbers."""

    data: bytes | None = None
    added: list[int] = field(default_factory=list)
    skipped: dict[int, Error] = field(default_factory=dict)
    messages: list[tuple[int, str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class _Decoded:
    """A part of a recording."""

    result: "_native._Decoded | Error"
    messages: list[tuple[str, str]]


@dataclass(frozen=True)
class _Work:
    """The tasks of one recording."""

    goal: _Goal
    member: _fleet.Member
    number: int
    options: Mapping[str, Any]

    def whole(self) -> _Sum:
        return self._conclude(*self._run(self.goal.native().sum))

    def part(self, part: tuple[int, int]) -> _Decoded:
        result, messages = self._run(self.goal.native().part, part)
        return _Decoded(result, [in_part(message, part) for message in messages])

    def join(self, *parts: _Decoded) -> _Sum:
        """The parts count all or not at all, though some may hold no flow."""
        for part in parts:
            if isinstance(part.result, Error):
                return self._conclude(part.result, part.messages)
        result, messages = self._run(self.goal.native().join, [part.result for part in parts])
        # Each task has the same messages from opening.
        return self._conclude(result, dict.fromkeys(chain(*(part.messages for part in parts), messages)))

    def _run(self, method: Callable[..., _T], *arguments: object) -> tuple[_T | Error, list[tuple[str, str]]]:
        messages: list[tuple[str, str]] = []
        try:
            copy = Copy(self.member)
            with _skips.without_path(self.member, copy):
                recording = Recording(copy.path, self.options, lambda *message: messages.append(message))
                result = method(recording._native, self.number, *arguments, recording._selecting({}), recording._report)
        except Error as error:
            return error, messages
        return result, messages

    def _conclude(self, result: "_native._Added | Error", messages: Iterable[tuple[str, str]]) -> _Sum:
        numbered = [(self.number, *message) for message in messages]
        if isinstance(result, Error):
            return _Sum(None, [], {self.number: result}, numbered)
        data, why_nothing = result
        if why_nothing is None:
            return _Sum(data, [self.number], {}, numbered)
        return _Sum(data, [], {self.number: _skips.of_nothing(why_nothing)}, numbered)


def _graph(goal: _Goal, members: list[_fleet.Member], part_bytes: int | None) -> Delayed:
    total = sum(member.size for member in members)
    sums = []
    for bunch in _bunches(members, min(BUNCH_BYTES, total // LEAST_TASKS, part_bytes or total)):
        works = [
            _Work(goal, member, number, _fleet.with_jobs(goal.options, member.size, total)) for number, member in bunch
        ]
        member = works[0].member
        # Each worker would download all of it.
        parts = [(0, 1)] if part_bytes is None or member.filesystem is not None else member.parts(part_bytes)
        if len(parts) == 1:
            sums.append(_task("decode", partial(_decode, works)))
        else:
            share = replace(works[0], options=_fleet.with_jobs(goal.options, member.size / len(parts), total))
            sums.append(_task("join", works[0].join, *(_task("decode", partial(share.part, part)) for part in parts)))
    while len(sums) > 1:
        sums = [_task("add", _add, *sums[start : start + FAN_IN]) for start in range(0, len(sums), FAN_IN)]
    return sums[0]


def _bunches(members: list[_fleet.Member], most_bytes: int) -> Iterator[list[tuple[int, _fleet.Member]]]:
    """Recordings in a row, with their numbers. One that is large, or must be downloaded, is alone."""
    bunch: list[tuple[int, _fleet.Member]] = []
    size = 0.0
    for number, member in enumerate(members):
        own = member.size if member.filesystem is None and member.size > 0 else math.inf
        if bunch and size + own > most_bytes:
            yield bunch
            bunch, size = [], 0
        bunch.append((number, member))
        size += own
    yield bunch


def _decode(works: list[_Work]) -> _Sum:
    return works[0].whole() if len(works) == 1 else _add(*(work.whole() for work in works))


def _task(label: str, function: Any, *inputs: Delayed) -> Delayed:
    task: Delayed = delayed(function, pure=False)(*inputs, dask_key_name=f"unspool-{label}-{uuid.uuid4().hex}")
    return task


def _add(*sums: _Sum) -> _Sum:
    data = [one.data for one in sums if one.data is not None]
    return _Sum(
        _native.add_sums(data[0], data[1:]) if data else None,
        [number for one in sums for number in one.added],
        {number: error for one in sums for number, error in one.skipped.items()},
        [message for one in sums for message in one.messages],
    )
