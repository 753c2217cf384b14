"""Why a recording of a fleet is left out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from unspool.dask._copies import Copy
from unspool.dask._fleet import Member
from unspool.errors import Error, InputError, NoResultError


def of_nothing(why: str) -> Error:
    """The reason stands alone, with no other message above it."""
    why = why.replace("see the gaps above", "it is all gaps, whose causes a GapWarning gives")
    return NoResultError(f"nothing could be decoded: {why.replace('the warning above', 'its other warning')}")


@contextmanager
def without_path(member: Member, copy: Copy) -> Iterator[None]:
    """Takes the path of the file that was opened out of errors, since the recording's name will come first."""
    try:
        yield
    except Error as error:
        text = str(error).replace(f"{copy.path}: ", "").replace(copy.path, member.name)
        if isinstance(error, InputError) and member.filesystem is None and os.path.isdir(member.path):
            text += f"; for the recordings in it, give a glob such as {os.path.join(member.name, '*.data')}"
        raise type(error)(text) from None
