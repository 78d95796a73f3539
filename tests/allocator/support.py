"""An allocator is installed for the life of a process, so some tests need one of their own."""

import subprocess
import sys
import textwrap

# numba-cuda 0.30 imports this name, which NumPy 2.5 has dropped.
PRELUDE = "import numpy; numpy.row_stack = numpy.vstack; import brim.allocator, pytest\n"

# A script that hangs ends, and says where it was.
WATCHDOG = "import faulthandler; faulthandler.dump_traceback_later(600, exit=True)\n"


def start(script, **options):
    return subprocess.Popen(
        [sys.executable, "-c", WATCHDOG + PRELUDE + textwrap.dedent(script)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process):
    """The script's output. It must succeed, and say nothing on stderr."""
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return output
