"""What the command writes to standard error, as warnings, exceptions and lines of a log."""

import itertools
import logging
import signal
import sys
import traceback
import warnings
from dataclasses import dataclass

from unspool.errors import GapError, GapWarning, RecordingWarning, SkippedWarning

CATEGORIES = {"warning": RecordingWarning, "gaps": GapWarning, "skipped": SkippedWarning}


@dataclass(frozen=True)
class Reporter:
    """Passes messages on to the user."""

    strict: bool

    def __call__(self, severity: str, text: str) -> None:
        if severity == "note":
            logging.getLogger("unspool").warning(text)
        elif severity == "gaps" and self.strict:
            raise GapError(text)
        else:
            self.warn(CATEGORIES[severity](text))

    def warn(self, warning: Warning) -> None:
        """Warns from the innermost line that is not this package's."""
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        own = itertools.takewhile(lambda module: module.partition(".")[0] == "unspool", modules)
        warnings.warn(warning, stacklevel=1 + len(list(own)))


def in_part(message: tuple[str, str], part: tuple[int, int]) -> tuple[str, str]:
    """Says so if a summary of gaps is only of one part of a recording."""
    (severity, text), (index, count) = message, part
    return severity, f"in part {index + 1} of {count}, {text}" if severity == "gaps" and count > 1 else text


def raise_on_interrupt(error: BaseException) -> None:
    """Has the next SIGINT raise this, and those after it do what they did."""

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, previous or signal.SIG_DFL)
        raise error

    previous = signal.signal(signal.SIGINT, handle)
