"""Tracers that run Python on stand-ins: Dynamo, of torch.compile, and torch.fx.symbolic_trace.

Neither can follow a call into Brim, so it goes into their graphs whole. When a graph is run or
traced again, on tensors, the call is made of operators. Dynamo traces the functions here.
"""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

Keywords = dict[str, Any]
Result = TypeVar("Result")


def is_compiling() -> bool:
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and bool(compiler.is_dynamo_compiling())


def is_under_dynamo() -> bool:
    """Dynamo passes over a frame that holds no array, and may then trace one that it calls."""
    if is_compiling():
        return True
    frames = sys.modules.get("torch._C._dynamo.eval_frame")
    return frames is not None and bool(frames.get_eval_frame_callback())


def between_graphs(function: Callable[..., Result], *arguments: Any) -> Result:
    """Has Dynamo end its graph at the call, or refuse it with fullgraph=True."""
    from brim.torch import _dynamo

    result: Result = _dynamo.untraced(function, *arguments)
    return result


def proxy_among(values: tuple[Any, ...]) -> Any:
    if fx := sys.modules.get("torch.fx"):
        proxy = getattr(fx, "Proxy", ())
        for each in values:
            if isinstance(each, proxy):
                return each
    return None


def is_symbolic(values: tuple[Any, ...]) -> bool:
    return is_under_dynamo() or proxy_among(values) is not None


def _specialized(value: Any) -> Any:
    """Dynamo may have made a symbol of any number, but a plan needs its value."""
    if isinstance(value, (list, tuple)):
        return tuple(map(_specialized, value))
    torch = sys.modules["torch"]
    if isinstance(value, torch.SymInt):
        return int(value)
    return float(value) if isinstance(value, torch.SymFloat) else value


def brim_call(name: str, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    """What a graph calls. `name` is a function's, as "module:name"."""
    from brim._libraries import torch_watchers

    keywords = {
        keyword: value if keyword in ("out", "alpha", "beta") else _specialized(value)
        for keyword, value in keywords.items()
    }
    with torch_watchers.presumed():
        return pkgutil.resolve_name(name)(*arguments, **keywords)


def record(name: str, arguments: tuple[Any, ...], keywords: Keywords) -> Any:
    if is_compiling():
        from brim.torch import _dynamo

        return _dynamo.record(name, arguments, keywords)
    proxy = proxy_among((*arguments, *keywords.values()))
    if proxy is None:
        return between_graphs(brim_call, name, arguments, keywords)
    sys.modules["torch.fx.node"].has_side_effect(brim_call)  # it may write to `out`
    return proxy.tracer.create_proxy("call_function", brim_call, (name, arguments, keywords), {})
