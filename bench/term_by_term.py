"""A program as its author would run it with brim.einsum alone: the baseline of programs.py.

Each term is one einsum, which adds into its target. Parentheses, functions and divisors are left to
the arrays' own library. Targets are allocated once, and parts that are constant are computed once.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import brim

Labels = tuple[str, ...]

OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
SIGNS = {ast.UAdd: "positive", ast.USub: "negative"}


class Tensor(NamedTuple):
    name: str
    labels: Labels


class Term(NamedTuple):
    coefficient: complex
    factors: list[ast.expr]
    divisors: list[ast.expr]


class Statement(NamedTuple):
    target: Tensor
    adds: bool
    terms: list[Term]
    reads: list[Tensor]


def spell_tensor(found: re.Match[str]) -> str:
    labels = found[2].replace(",", " ").split() if "," in found[2] else found[2].replace(" ", "")
    return f"_[{(found[1], tuple(labels))}]"


def tensor_at(node: Any) -> Tensor:
    return Tensor(*ast.literal_eval(node.slice))


def tensors_under(node: ast.AST) -> list[Tensor]:
    return [tensor_at(each) for each in ast.walk(node) if isinstance(each, ast.Subscript)]


def labels_under(node: ast.AST) -> Labels:
    return tuple(dict.fromkeys(label for each in tensors_under(node) for label in each.labels))


def split(node: ast.expr, keeps: type, inverts: type) -> Iterator[tuple[ast.expr, bool]]:
    """The operands of a chain of two operators, and whether each follows the second."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, (keeps, inverts)):
        yield from split(node.left, keeps, inverts)
        yield node.right, isinstance(node.op, inverts)
    else:
        yield node, False


def read_term(node: ast.expr, sign: int) -> Term:
    coefficient: Any = sign
    parts: tuple[list[ast.expr], list[ast.expr]] = ([], [])
    for factor, divides in split(node, ast.Mult, ast.Div):
        while isinstance(factor, ast.UnaryOp):
            coefficient *= -1 if isinstance(factor.op, ast.USub) else 1
            factor = factor.operand
        if isinstance(factor, ast.Constant):
            coefficient = OPERATORS[ast.Div if divides else ast.Mult](coefficient, factor.value)
        else:
            parts[divides].append(factor)
    return Term(coefficient, *parts)


def read_statements(text: str) -> list[Statement]:
    """By Python's parser, with each group in parentheses as a call of `positive`."""
    code = re.sub(r"(?<!\w)\(", "positive(", re.sub(r"#.*|^[ \t]+", "", text, flags=re.MULTILINE))
    statements = []
    for node in ast.parse(re.sub(r"([\w'\u2032]+)\s*\[(.*?)\]", spell_tensor, code)).body:
        assert isinstance(node, ast.Assign | ast.AugAssign)
        subtracts = isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Sub)
        parts = split(node.value, ast.Add, ast.Sub)
        terms = [read_term(term, -1 if minus != subtracts else 1) for term, minus in parts]
        target = tensor_at(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        statements.append(
            Statement(target, isinstance(node, ast.AugAssign), terms, tensors_under(node.value))
        )
    return statements


def subscripts(operands: list[Labels], result: Labels) -> str:
    order = list(dict.fromkeys(label for labels in operands for label in labels))
    *inputs, output = (
        "".join(chr(0x100 + order.index(x)) for x in each) for each in (*operands, result)
    )
    return f"{','.join(inputs)}->{output}"


Step = Callable[[], Any]


class TermByTerm:
    """`library` is the module of the arrays: NumPy, CuPy or PyTorch. Every call reads `inputs`, so
    the equations are worked out once, as they would be by hand."""

    def __init__(
        self, text: str, inputs: dict[str, Any], constants: set[str], library: Any, **options: Any
    ) -> None:
        self.arrays, self.constants = dict(inputs), set(constants)
        self.library, self.options = library, options
        self.example = next(iter(inputs.values()))
        self.steps: list[Step] = []
        self.own: set[str] = set()
        for statement in read_statements(text):
            self.add_statement(statement)

    def __call__(self) -> dict[str, Any]:
        for step in self.steps:
            step()
        return self.arrays

    def zeros(self, shape: list[int]) -> Any:
        where = {"device": self.example.device} if self.library.__name__ == "torch" else {}
        return self.library.zeros(shape, dtype=self.example.dtype, **where)

    def spread(self, array: Any, labels: Labels, order: Labels) -> Any:
        """A view that broadcasts along the rest of `order`."""
        own = tuple(label for label in order if label in labels)
        view = brim.einsum(subscripts([labels], own), array) if labels else array
        return view[(*(slice(None) if label in labels else None for label in order), ...)]

    def elements(self, node: ast.expr, order: Labels) -> Step:
        if isinstance(node, ast.Constant):
            return lambda: node.value
        if isinstance(node, ast.Subscript):
            name, labels = tensor_at(node)
            view = self.spread(self.arrays[name], labels, order)
            return lambda: view
        if isinstance(node, ast.BinOp):
            binary = OPERATORS[type(node.op)]
            left, right = self.elements(node.left, order), self.elements(node.right, order)
            step: Step = lambda: binary(left(), right())  # noqa: E731
        else:
            other: Any = node
            is_sign = isinstance(node, ast.UnaryOp)
            name = SIGNS[type(other.op)] if is_sign else other.func.id
            inner = self.elements(other.operand if is_sign else other.args[0], order)
            if name == "positive":
                return inner
            step = lambda: getattr(self.library, name)(inner())  # noqa: E731
        if all(each.name in self.constants for each in tensors_under(node)):
            value = step()
            return lambda: value
        return step

    def operands(self, term: Term) -> list[tuple[Step, Labels, bool]]:
        """Each one's source and labels, and whether it is read conjugated. A divisor goes into a
        factor that has its labels, if there is one."""
        factors = list(term.factors) or [ast.Constant(1.0)]
        for divisor in term.divisors:
            needed = set(labels_under(divisor))
            hosts = [i for i, each in enumerate(factors) if needed <= set(labels_under(each))]
            dividend = factors.pop(hosts[0]) if hosts else ast.Constant(1.0)
            factors.append(ast.BinOp(dividend, ast.Div(), divisor))
        found = []
        for factor in factors:
            conjugated = False
            if isinstance(factor, ast.Call) and ast.unparse(factor.func) == "conj":
                factor, conjugated = factor.args[0], True
            labels = labels_under(factor)
            found.append((self.elements(factor, labels), labels, conjugated))
        return found

    def add_term(self, term: Term, target: Any, labels: Labels, beta: int) -> None:
        is_quotient = len(term.factors) == len(term.divisors) == term.coefficient == 1
        if is_quotient and not beta and labels_under(term.factors[0]) == labels:
            parts = [*term.factors, *term.divisors]
            if set(labels_under(parts[1])) <= set(labels):
                a, b = (self.elements(each, labels) for each in parts)
                return self.steps.append(lambda: self.library.divide(a(), b(), out=target))
        sources, modes, conjugate = zip(*self.operands(term), strict=True)
        kept = tuple(label for label in labels if any(label in each for each in modes))
        equation = subscripts(list(modes), kept)
        keywords: dict[str, Any] = self.options | {"alpha": term.coefficient}
        if any(conjugate):
            keywords["conjugate"] = conjugate

        def contract(**more: Any) -> Any:
            return brim.einsum(equation, *[source() for source in sources], **keywords, **more)

        def broadcast() -> None:
            value = self.spread(self.library.asarray(contract(dtype=target.dtype)), kept, labels)
            target[...] = target + value if beta else value

        self.steps.append(broadcast if kept != labels else lambda: contract(out=target, beta=beta))

    def add_statement(self, statement: Statement) -> None:
        (name, left), adds, terms, reads = statement
        extents = {
            label: extent
            for each in ([statement.target, *reads] if adds else reads)
            for label, extent in zip(each.labels, self.arrays[each.name].shape, strict=True)
        }
        is_in_place = adds and name in self.own and all(each.name != name for each in reads)
        whole = self.arrays[name] if is_in_place else self.zeros([extents[label] for label in left])
        if adds and not is_in_place:
            old = self.arrays[name]
            self.steps.append(lambda: operator.setitem(whole, ..., old))
        labels = tuple(dict.fromkeys(left))
        if labels != left and not adds:
            self.steps.append(lambda: operator.setitem(whole, ..., 0))
        target = self.spread(whole, left, labels)
        for number, term in enumerate(terms):
            self.add_term(term, target, labels, int(adds or number > 0))
        self.arrays[name] = whole
        self.own.add(name)
        self.constants.discard(name)
