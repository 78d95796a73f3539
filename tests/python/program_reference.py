"""The language of programs in NumPy, as it is defined: every term is evaluated over all of its
labels, in double precision. Each element also gets a bound on the error of any other order."""

import ast
import re
from typing import NamedTuple

import numpy as np

_TENSOR = re.compile(r"(\w+)\s*\[([^\]]*)\]")
_GROUP = re.compile(r"(?<!\w)\(")

_SLOPES = {"sqrt": lambda x: 0.5 / np.sqrt(x), "exp": np.exp, "log": lambda x: 1 / x}


def parse(text):
    """Python's grammar does the work, once tensors are spelled T["name", "labels"]. It would drop
    parentheses, so they become calls of `group`."""
    lines = "\n".join(line.partition("#")[0].strip() for line in text.splitlines())
    return ast.parse(_TENSOR.sub(r'T["\1", "\2"]', _GROUP.sub("group(", lines))).body


def read_tensor(node):
    name, labels = ast.literal_eval(node.slice)
    labels = labels.replace(" ", "")
    return name, tuple(filter(None, labels.split(","))) if "," in labels else tuple(labels)


def tensors_in(node):
    return [read_tensor(each) for each in ast.walk(node) if isinstance(each, ast.Subscript)]


def terms_of(node, sign=1):
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)):
        return [(sign, node)]
    return [
        *terms_of(node.left, sign),
        (sign if isinstance(node.op, ast.Add) else -sign, node.right),
    ]


def target_of(statement):
    return read_tensor(
        statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    )


def inputs_of(text):
    assigned, inputs = set(), {}
    for statement in parse(text):
        read = statement.value if isinstance(statement, ast.Assign) else statement
        inputs |= {name: None for name, _ in tensors_in(read) if name not in assigned}
        assigned.add(target_of(statement)[0])
    return list(inputs)


class Bounded(NamedTuple):
    value: np.ndarray
    size: np.ndarray  # what the value would be if nothing cancelled
    error: np.ndarray

    def each(self, function):
        return Bounded(*map(function, self))


def _index(labels, order, extents):
    """For a tensor's elements, in an array that has one mode for each label of `order`."""
    grids = np.ix_(*(np.arange(extents[label] if label in labels else 1) for label in order))
    return tuple(grids[order.index(label)] for label in labels)


class Evaluation:
    """`values` and `dtypes` are those of every name after the last statement."""

    def __init__(self, text, inputs):
        self.values, self.dtypes = {}, {}
        self.largest, self.nearest_kink = 0, np.inf
        for name, given in inputs.items():
            value = np.array(given, "c16" if np.iscomplexobj(given) else "f8")
            self.values[name] = Bounded(value, np.abs(value), np.zeros(value.shape))
            self.dtypes[name] = np.asarray(given).dtype
        with np.errstate(all="ignore"):
            for statement in parse(text):
                self._run(statement)

    def _is_complex(self, node):
        if isinstance(node, ast.Subscript):
            return self.dtypes[read_tensor(node)[0]].kind == "c"
        if isinstance(node, ast.Constant):
            return isinstance(node.value, complex)
        if isinstance(node, ast.Call) and node.func.id in ("real", "imag", "abs"):
            return False
        return any(map(self._is_complex, ast.iter_child_nodes(node)))

    def _dtype(self, read):
        reals = [np.finfo(self.dtypes[name]).dtype for name, _ in tensors_in(read)]
        real = np.result_type(*reals or ["f8"])
        return np.result_type(real, "c8") if self._is_complex(read) else real

    def _rounded(self, value, size, error):
        self.largest = np.max([self.largest, np.max(size, initial=0)])
        return Bounded(value, size, error + self._limits.eps * size + self._limits.tiny)

    def _function(self, name, x):
        if name in _SLOPES:
            value = getattr(np, name)(x.value)
            return self._rounded(value, np.abs(value), np.abs(_SLOPES[name](x.value)) * x.error)
        if name == "abs":
            distance = np.abs(x.value)
            self.nearest_kink = np.min(distance, where=x.size > 0, initial=self.nearest_kink)
        return x if name == "group" else x._replace(value=getattr(np, name)(x.value))

    def _binary(self, operator, a, b):
        if isinstance(operator, ast.Mult):
            error = a.error * b.size + a.size * b.error
            return self._rounded(a.value * b.value, a.size * b.size, error)
        if isinstance(operator, ast.Div):
            size = a.size / np.abs(b.value)
            return self._rounded(
                a.value / b.value, size, (a.error + size * b.error) / np.abs(b.value)
            )
        value = a.value + b.value if isinstance(operator, ast.Add) else a.value - b.value
        return self._rounded(value, a.size + b.size, a.error + b.error)

    def _elements(self, node, order, extents):
        if isinstance(node, ast.Constant):
            return self._rounded(np.array(node.value * 1.0), np.abs(node.value * 1.0), 0)
        if isinstance(node, ast.Subscript):
            name, labels = read_tensor(node)
            index = _index(labels, order, extents)
            return self.values[name].each(lambda array: array[index])
        if isinstance(node, ast.UnaryOp):
            return self._function("negative", self._elements(node.operand, order, extents))
        if isinstance(node, ast.Call):
            return self._function(node.func.id, self._elements(node.args[0], order, extents))
        a, b = (self._elements(each, order, extents) for each in (node.left, node.right))
        return self._binary(node.op, a, b)

    def _term(self, node, kept, extents):
        """With one mode for each label of `kept`."""
        order = list(dict.fromkeys([*kept, *(x for _, labels in tensors_in(node) for x in labels)]))
        shape, summed = [extents[label] for label in order], tuple(range(len(kept), len(order)))
        elements = self._elements(node, order, extents)
        value, size, error = elements.each(lambda x: np.broadcast_to(x, shape).sum(summed))
        count = np.prod(shape[len(kept) :])
        return self._rounded(value, size, error + np.sqrt(count) * self._limits.summing * size)

    def _run(self, statement):
        adds = isinstance(statement, ast.AugAssign)
        (name, left), read = target_of(statement), statement if adds else statement.value
        extents = {}
        for tensor, labels in tensors_in(read):
            for label, extent in zip(labels, self.values[tensor].value.shape, strict=True):
                assert extents.setdefault(label, extent) == extent
        dtype = self._dtype(read)
        self._limits = _limits_of(dtype)
        kept = list(dict.fromkeys(left))
        index, shape = _index(left, kept, extents), [extents[label] for label in left]
        whole = self.values[name] if adds else Bounded(*np.zeros((3, *shape)))
        total = whole.each(lambda array: array[index])
        sign = -1 if adds and isinstance(statement.op, ast.Sub) else 1
        for own, node in terms_of(statement.value, sign):
            operator = ast.Add() if own > 0 else ast.Sub()
            total = self._binary(operator, total, self._term(node, kept, extents))
        whole = Bounded(
            *(
                np.array(old, np.result_type(old, new))
                for old, new in zip(whole, total, strict=True)
            )
        )
        for array, new in zip(whole, total, strict=True):
            array[index] = new
        self.values[name], self.dtypes[name] = whole, dtype

    def assert_matches(self, name, actual, dtype=None):
        """`dtype` is that of the `out` that was given, if any."""
        value, size, error = self.values[name]
        dtype = dtype or self.dtypes[name]
        assert (actual.shape, actual.dtype) == (value.shape, dtype), f"{name} is not {dtype}"
        limits = _limits_of(dtype)
        wrong = ~(np.abs(actual - value) <= 2 * error + limits.eps * size + limits.tiny)
        assert not wrong.any(), f"{name} has {actual[wrong][:4]}, not {value[wrong][:4]}"


class _Limits(NamedTuple):
    eps: float
    summing: float  # the epsilon of the type that sums are done in
    tiny: float


def _limits_of(dtype):
    own = np.finfo(dtype)
    return _Limits(float(own.eps), min(float(own.eps), 2.0**-23), float(own.smallest_subnormal))
