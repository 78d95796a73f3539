"""Tells the library where this interpreter keeps NVIDIA's wheels."""

import os
import sys
from pathlib import Path

from brim import _core


def announce_wheels() -> None:
    """The library looks beside the package by itself, which serves most installations."""
    own = Path(_core.__file__).parents[1]
    folders = [Path(entry).absolute() for entry in sys.path if isinstance(entry, str) and entry]
    elsewhere = [str(each) for each in folders if each != own and os.path.isdir(each / "nvidia")]
    if elsewhere:
        os.environ.setdefault("BRIM_WHEEL_PATH", os.pathsep.join(elsewhere))
