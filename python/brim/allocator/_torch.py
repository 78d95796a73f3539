"""PyTorch's pluggable allocator, over the hooks in the extension."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from brim import _core

_installed: Any = None


def _cache_folder() -> Path:
    if folder := os.environ.get("BRIM_CACHE_DIR"):
        return Path(folder).absolute()
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (root if root.is_absolute() else Path.home() / ".cache") / "brim"


def compiled(source: Path) -> Path:
    """A shared library of this C++ source, built once for each build of PyTorch."""
    home = Path(torch.__file__).parent
    flags = [
        *("-std=c++20", "-O1", "-shared", "-fPIC", f"-I{home / 'include'}", f"-L{home / 'lib'}"),
        f"-D_GLIBCXX_USE_CXX11_ABI={torch.compiled_with_cxx11_abi():d}",
        "-lc10",
    ]
    key = repr((torch.__version__, torch.version.git_version, flags, source.read_bytes()))
    library = _cache_folder() / f"{source.stem}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.so"
    if library.exists():
        return library
    library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    need = "Brim compiles a few lines of C++ to raise PyTorch's exceptions"
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        output = Path(folder) / library.name
        command = [*compiler, str(source), *flags, "-o", str(output)]
        try:
            result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise RuntimeError(f"{need}; install a compiler, or name one in CXX: {error}") from None
        if result.returncode:
            raise RuntimeError(f"{need}, and {shlex.join(command)} failed:\n{result.stderr}")
        output.replace(library)
    return library


def hooks(kind: str) -> dict[str, int]:
    shim = ctypes.CDLL(str(compiled(Path(__file__).with_name("torch_shim.cpp"))))
    functions = (shim.brim_shim_throw, shim.brim_shim_warn, shim.brim_shim_current_stream_id)
    return _core.torch_hooks(kind, *(ctypes.cast(f, ctypes.c_void_p).value or 0 for f in functions))


def prepare(kind: str) -> Callable[[], None]:
    if _installed is not None:
        return lambda: None
    if torch.version.cuda is None:
        raise RuntimeError(f"PyTorch {torch.__version__} was built without CUDA")
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call, unused-ignore]
        raise RuntimeError(
            "PyTorch has started CUDA, so its allocator can no longer be replaced; call "
            "brim.allocator.install() before anything that uses or asks about a GPU"
        )
    if torch.cuda.get_allocator_backend() == "pluggable":
        raise RuntimeError("PyTorch has another outside allocator already, and takes only one")

    hook = hooks(kind)
    allocator: Any = torch._C._cuda_customAllocator(hook["alloc"], hook["free"])
    allocator.set_record_stream_fn(hook["record_stream"])
    allocator.set_reset_fn(hook["empty_cache"])
    allocator.set_memory_fraction_fn(hook["set_fraction"])
    allocator.set_begin_allocate_to_pool(hook["begin_capture"])
    allocator.set_end_allocate_to_pool_fn(hook["end_capture"])

    def switch() -> None:
        global _installed
        torch._C._cuda_changeCurrentAllocator(allocator)
        _installed = allocator

    return switch
