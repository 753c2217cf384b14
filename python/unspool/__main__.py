"""The `unspool` command."""

import signal
import sys

from unspool import _native


def main() -> int:
    """Runs the command, and gives its exit status."""
    # Python would only take note of Ctrl-C, and act on it once the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python ignores this one, and a program that is recorded would inherit that.
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return _native.main(sys.argv)


if __name__ == "__main__":
    sys.argv[0] = "unspool"
    sys.exit(main())
