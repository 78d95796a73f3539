"""The `brim` command: hands over to the program that the wheel holds."""

import os
import signal
import sys
from pathlib import Path

from brim import _core


def main() -> None:
    package = Path(_core.__file__).parent
    program = package / "bin" / "brim"
    if not program.exists():  # the package is in a build folder
        program = package.parents[1] / "bin" / "brim"
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["brim", *sys.argv[1:]])


if __name__ == "__main__":
    main()
