"""Spreads the slices of one network over a cluster: a task for each range, and a tree of sums."""

import threading
import uuid
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from brim import _arrays, _dtypes, _network
from brim._limits import Size, read_count
from brim._plan import Plan, plan
from brim._request import Request
from brim._search.paths import Optimize, PathInfo, contract_path
from brim.dask._einsum import read_split
from brim.dask._worker import total, worker_device

_MOST_TASKS = 256
_PLANS_KEPT = 4

_lock = threading.Lock()
_plans: dict[str, Plan] = {}


def _run_range(name: str, job: Any, slices: range) -> Any:
    """A worker plans once for all of its ranges, from the order and cuts that the client found."""
    equation, operands, info, keywords = job
    with _lock:
        if name not in _plans:
            device = worker_device(keywords["device"])
            _plans[name] = plan(equation, *operands, optimize=info, **keywords | {"device": device})
        own = _plans[name]
        if len(_plans) > _PLANS_KEPT:
            del _plans[next(iter(_plans))]
    if own.slice_count != info.slice_count:
        raise RuntimeError(f"a worker has {own.slice_count} slices, not {info.slice_count}")
    return np.asarray(own(*operands, slices=slices))


class _Job(tuple[str, tuple[Any, ...], PathInfo, dict[str, Any]]):
    """Dask looks for tasks inside a plain tuple, but leaves this alone."""


def contract(
    subscripts: Any,
    /,
    *operands: Any,
    memory_limit: Size = None,
    search_effort: int | None = None,
    optimize: Optimize = None,
    cuts: Mapping[Any, int] | None = None,
    dtype: Any = None,
    device: str | None = None,
    tasks: int | None = None,
    split_every: int = 4,
) -> Any:
    """A network of NumPy arrays as a lazy Dask array of one chunk, whose slices the workers share.

    The order and cuts are found here, as by `brim.contract_path`, and `memory_limit` is for each
    task. There are up to `tasks` ranges of slices, by default 256. `device` and `split_every` are
    those of `brim.dask.einsum`.
    """
    equation, operands = _network.split_arguments(subscripts, operands)
    if any(dask.is_dask_collection(each) or _arrays.has_own_meaning(each) for each in operands):
        raise TypeError("contract takes plain NumPy arrays; brim.dask.einsum takes Dask's")
    arrays = tuple(map(np.asarray, operands))
    dtypes = list(map(_arrays.NUMPY.dtype, arrays))
    result = Request(equation, dtype).result_dtype(dtypes, False, _arrays.NUMPY)
    if not _dtypes.is_computed(result):
        raise TypeError(f"Brim does not compute in {result}; give a dtype such as float64")
    result = _dtypes.to_numpy(result)
    most, split = read_count(tasks, "tasks") or _MOST_TASKS, read_split(split_every)
    working = np.promote_types(result, np.float32)  # a sum in 16 bits would stall
    _, info = contract_path(
        equation,
        *arrays,
        memory_limit=memory_limit,
        search_effort=search_effort,
        optimize=optimize,
        cuts=cuts,
        dtype=working,
        device=None if device == "auto" else device,  # "auto" would start CUDA on the client
    )
    name = uuid.uuid4().hex
    keywords = dict(memory_limit=memory_limit, dtype=working, device=device)
    job = dask.delayed(
        _Job((equation, arrays, info, keywords)), name=f"network-{name}", traverse=False
    )
    count = min(most, info.slice_count)
    ends = [info.slice_count * number // count for number in range(count + 1)]
    run, add = dask.delayed(_run_range), dask.delayed(total)
    parts = [
        run(name, job, range(*pair), dask_key_name=(f"slices_range-{name}", number))
        for number, pair in enumerate(pairwise(ends))
    ]
    while len(parts) > 1:
        parts = [
            add(working, *parts[start : start + split]) for start in range(0, len(parts), split)
        ]
    shapes = tuple(each.shape for each in arrays)
    shape = _network.bind(equation, shapes, True).output_shape(shapes)
    return da.from_delayed(parts[0], shape, working).astype(result)
