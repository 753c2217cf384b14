"""A fleet, reduced to one profile or one file.

Each task depends on its inputs alone and changes nothing, so Dask can run it again without counting anything twice.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack

from dask.delayed import Delayed, delayed

from unspool import _native
from unspool._messages import Reporter
from unspool.dask import _fleet
from unspool.errors import Error, NoResultError, UsageError
from unspool.options import FormatOptions, MergeOptions, Path, absolute, check_names, split, words
from unspool.recording import Recording
from unspool.tables import Profile

PART_BYTES = 64 << 20
# How many sums one task adds up.
FAN_IN = 16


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
    part_bytes: int = PART_BYTES,
    storage_options: Mapping[str, Any] | None = None,
    **options: Unpack[MergeOptions],
) -> Merged:
    """Adds up recordings, with just the result of `unspool profile` or, given an `output`, of `unspool export`.

    `paths` are files, directories, globs or fsspec URLs, for which `storage_options` are. The options are those of
    `unspool.open` and `Recording.export`. This process writes the file, and needs the same binaries as the workers.

    For coverage and compilers' profiles, workers share a local recording in parts of `part_bytes`. A recording that
    cannot be decoded raises a `SkippedWarning`, unless `strict=True` makes that an error.
    """
    check_names(options, MergeOptions.__annotations__)
    own, reading = split(options, FormatOptions.__annotations__)
    if output is None and (others := [name for name in own if name != "inlined" and own[name] is not None]):
        raise UsageError(f"{others[0]} applies to a file; give an output")
    own_words = words({"output": None if output is None else absolute(output), **own})
    goal = _Goal(output is not None, own_words, _fleet.portable(reading))
    native, members = goal.native(), _fleet.find(paths, storage_options)
    inputs = [member.path if member.filesystem is None else member.name for member in members]
    native.try_output(inputs)

    result: _Sum = _graph(goal, members, part_bytes if native.has_parts else None).compute()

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
    copies: list[_fleet.Copy] = []

    def locate(number: int) -> str:
        copies.append(members[number].copy())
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
    """Of some recordings, which go by their numbers, or of a part of one."""

    data: bytes | None = None
    added: list[int] = field(default_factory=list)
    skipped: dict[int, Error] = field(default_factory=dict)
    messages: list[tuple[int, str, str]] = field(default_factory=list)


def _graph(goal: _Goal, members: list[_fleet.Member], part_bytes: int | None) -> Delayed:
    total = sum(member.size for member in members)
    sums = []
    for number, member in enumerate(members):
        # Each worker would download all of it.
        parts = [(0, 1)] if part_bytes is None or member.filesystem is not None else member.parts(part_bytes)
        options = _fleet.with_jobs(goal.options, member.size / len(parts), total)
        tasks = [_task("decode", partial(_decode, goal, options, member, number, part)) for part in parts]
        sums.append(tasks[0] if len(tasks) == 1 else _task("join", _join, *tasks))
    while len(sums) > 1:
        sums = [_task("add", _add, *sums[start : start + FAN_IN]) for start in range(0, len(sums), FAN_IN)]
    return sums[0]


def _task(label: str, function: Any, *sums: Delayed) -> Delayed:
    task: Delayed = delayed(function, name=f"unspool-{label}", pure=False)(*sums)
    return task


def _decode(goal: _Goal, options: Mapping[str, Any], member: _fleet.Member, number: int, part: tuple[int, int]) -> _Sum:
    result = _Sum()
    try:
        copy = member.copy()
        recording = Recording(copy.path, options, lambda kind, text: result.messages.append((number, kind, text)))
        result.data, why_nothing = recording._sum(goal.native(), number, part)
    except Error as error:
        result.skipped[number] = error
        return result
    if why_nothing is None:
        result.added.append(number)
    else:
        result.skipped[number] = NoResultError(f"nothing could be decoded: {why_nothing}")
    return result


def _join(*parts: _Sum) -> _Sum:
    """The parts of one recording count all or not at all, though some may hold no flow."""
    failed = [part for part in parts if part.data is None]
    if failed:
        return failed[0]
    whole = _add(*parts)
    messages = list(dict.fromkeys(whole.messages))
    return _Sum(whole.data, whole.added[:1], {} if whole.added else whole.skipped, messages)


def _add(*sums: _Sum) -> _Sum:
    data = [one.data for one in sums if one.data is not None]
    return _Sum(
        _native.add_sums(data[0], data[1:]) if data else None,
        [number for one in sums for number in one.added],
        {number: error for one in sums for number, error in one.skipped.items()},
        [message for one in sums for message in one.messages],
    )
