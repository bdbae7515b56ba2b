"""The `rushlight` command."""

import signal
import sys

from rushlight._native import run_command


def main() -> None:
    # Python's own handler would only note Ctrl-C, and wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(["rushlight", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
