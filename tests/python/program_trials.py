"""Random programs over the whole language, with the patterns that the passes look for."""

import os
import re
from typing import NamedTuple

import numpy as np
from program_reference import Evaluation, inputs_of
from trials import FLOATS, SCALE, draw_array

# BRIM_TEST_SCALE multiplies the counts of trials, and BRIM_TEST_THOROUGH=1 does so by 10.
IS_THOROUGH = os.environ.get("BRIM_TEST_THOROUGH") == "1"
TRIALS = SCALE * (10 if IS_THOROUGH else 1)

# Each label ranges over one of three spaces, and each space has one extent.
SPACES = ("ijkl", "abcd", "pq")
SPACE_OF = {label: space for space, labels in enumerate(SPACES) for label in labels}
SMALL = (0, 1, 1, *[2, 3, 3, 4, 5] * 4)
LARGE = (1, 3, 8, 9, 16, 17, 33, 70)
TYPES = (["f8"], ["f8"], ["f8"], ["f4"], ["c16"], ["f8", "c16"], ["f2", "f2", "c8"], FLOATS)
NUMBERS = ("2", "0.5", "3", "1", "1e-1", "1.25", "0", "2", "0.5")
MOST_ELEMENTS = 60_000  # of a term over all of its labels


class Trial(NamedTuple):
    text: str
    inputs: dict  # each one's shape and type. One whose name starts with "e" is far from zero.
    outputs: list
    constants: list

    def draw(self, rng, name):
        array = draw_array(rng, *self.inputs[name])
        if name.startswith("e"):
            array += 2
        return array


class _Writer:
    """A term is a list of pieces of text, each after the first with its operator."""

    def __init__(self, rng, is_complex):
        self.rng, self.is_complex = rng, is_complex
        self.inputs = {}  # the spaces of each one's modes
        self.current = {}  # the same, for every name as it now is
        self.assigned, self.products = [], []

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def some(self, labels, most=4):
        count = min(self.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]), len(labels), most)
        return [str(x) for x in self.rng.choice(labels, count, replace=self.chance(0.12))]

    def new_input(self, labels, prefix="x"):
        name = f"{prefix}{len(self.inputs)}"
        self.inputs[name] = self.current[name] = [SPACE_OF[label] for label in labels]
        return f"{name}[{''.join(labels)}]"

    def labels_for(self, spaces, pool):
        """From the pool, and all different, while it lasts."""
        labels = []
        for space in spaces:
            own = [x for x in pool if SPACE_OF[x] == space]
            unused = [x for x in own if x not in labels or self.chance(0.08)]
            labels.append(self.pick(unused or SPACES[space]))
        return labels

    def tensor(self, pool):
        if not self.current or self.chance(0.35):
            return self.new_input(self.some(pool))
        name = self.pick(
            self.assigned[-3:] if self.assigned and self.chance(0.6) else [*self.current]
        )
        return f"{name}[{''.join(self.labels_for(self.current[name], pool))}]"

    def same_labels(self, labels):
        """Any tensor that can take these."""
        spaces = [SPACE_OF[label] for label in labels]
        names = [name for name, own in self.current.items() if own == spaces]
        if not names or self.chance(0.4):
            return self.new_input(labels)
        return f"{self.pick(names)}[{''.join(labels)}]"

    def number(self):
        return self.pick(["2j", "0.5j"] if self.is_complex and self.chance(0.3) else NUMBERS)

    def off_zero(self, pool, depth):
        """A sum whose real part is at least 1."""
        if self.chance(0.6):
            return " + ".join(
                self.new_input(self.some(pool, 2), "e") for _ in range(self.pick([1, 2]))
            )
        inner = self.factor(pool, depth)
        return f"1 + abs({inner})" + self.pick(["", f" + {inner}", f" - {inner}"])

    def factor(self, pool, depth):
        if depth == 0 or self.chance(0.62):
            return self.tensor(pool)
        kind = self.pick(
            ["", "", "", "number", "-", "conj", "conj", "real", "imag", "abs", "sqrt", "exp", "log"]
        )
        if kind == "number":
            return self.number()
        if kind == "-":
            return f"-{self.tensor(pool)}"
        if kind in ("sqrt", "log"):
            return f"{kind}({self.off_zero(pool, depth - 1)})"
        count = self.pick([1, 1, 2] if kind else [1, 2, 2, 3])
        return f"{kind}({self.joined([self.mixed(pool, depth - 1) for _ in range(count)])})"

    def mixed(self, pool, depth):
        term = [self.factor(pool, depth)]
        for _ in range(self.pick([0, 0, 1, 1, 2])):
            if self.chance(0.3):
                term.append(f"/ ({self.off_zero(pool, 0)})" if self.chance(0.8) else "/ 4")
            else:
                term.append(f"* {self.factor(pool, depth)}")
        return term

    def product(self, pool, count):
        factors = [self.tensor(pool) for _ in range(count)]
        factors = [
            f"conj({each})" if self.is_complex and self.chance(0.2) else each for each in factors
        ]
        self.products.append(factors)
        return [factors[0], *(f"* {each}" for each in factors[1:])]

    def relabelled(self, text):
        table = {}
        for labels in SPACES:
            table |= dict(
                zip(map(ord, labels), map(str, self.rng.permutation([*labels])), strict=True)
            )
        return re.sub(r"\[\w*\]", lambda found: found[0].translate(table), text)

    def repeated_product(self, pool):
        text = " * ".join(self.rng.permutation(self.pick(self.products)))
        text = self.relabelled(text) if self.chance(0.3) else text
        return [text, f"* {self.tensor(pool)}"] if self.chance(0.4) else [text]

    def sibling(self, term):
        """It differs in one tensor, or in the order of that tensor's labels."""
        text = " ".join(term)
        found = [each for each in re.finditer(r"(\w+)\[(\w*)\]", text) if each[1][0] != "e"]
        if not found or re.search(r"abs\(", text):
            return term
        one = self.pick(found)
        labels = (
            self.labels_for([SPACE_OF[x] for x in one[2]], one[2]) if self.chance(0.4) else one[2]
        )
        return [text[: one.start()] + self.same_labels([*labels]) + text[one.end() :]]

    def term(self, left, earlier):
        pool = [*dict.fromkeys([*left, *self.some([*SPACE_OF], 3)])] or ["i"]
        kind = self.rng.random()
        if kind < 0.17 and earlier:
            return self.sibling(self.pick(earlier))
        if kind < 0.27 and self.products:
            term = self.repeated_product(pool)
        elif kind < 0.42:
            term = [self.same_labels(self.labels_for([SPACE_OF[x] for x in left], left))]
        elif kind < 0.7:
            term = self.product(pool, self.pick([2, 2, 2, 2, 2, 3, 3, 4, 5, 6]))
        else:
            term = self.mixed([*left] if left and self.chance(0.5) else pool, 2)
        return [self.number(), "*", *term] if self.chance(0.3) else term

    def joined(self, terms):
        signs = [self.pick(["", "", "", "-"]), *(self.pick([" + ", " - "]) for _ in terms[1:])]
        texts = [" ".join(term) for term in terms]
        return "".join(
            ("" if sign == text[0] == "-" else sign) + text
            for sign, text in zip(signs, texts, strict=True)
        )

    def statement(self, last):
        """`last` has the name, the labels and the terms of the statement before."""
        if last and self.chance(0.3):
            name, left, earlier = last
        elif self.current and self.chance(0.25):
            name, earlier = self.pick([x for x in self.current if x[0] != "e"] or ["y"]), []
            left = self.labels_for(self.current.get(name, []), [*SPACE_OF])
        else:
            name, left, earlier = f"y{len(self.assigned)}", self.some([*SPACE_OF]), []
        operator = self.pick(["+=", "+=", "-=", "="]) if name in self.current else "="
        terms = []
        for _ in range(self.pick([1, 1, 1, 2, 2, 3, 4])):
            terms.append(self.term(left, [*earlier, *terms]))
        used = "".join(re.findall(r"\[(\w*)\]", " ".join(map(" ".join, terms))))
        if lacking := [x for x in dict.fromkeys(left) if x not in used and operator == "="]:
            if self.chance(0.5):
                terms[-1] = [*terms[-1], f"* {self.same_labels(lacking)}"]
            else:
                terms.append([self.same_labels(lacking)])
        self.current[name] = [SPACE_OF[label] for label in left]
        self.assigned.append(name)
        return f"{name}[{''.join(left)}] {operator} {self.joined(terms)}", (name, left, terms)

    def in_words(self, line):
        """A label that a tensor has alone stays one letter."""
        alone = set(re.findall(r"\[(\w)\]", line))
        words = {x: x if x in alone else f"{x}{self.pick(['1', '_2', 'x'])}" for x in SPACE_OF}
        comma = self.pick([",", ", "])
        return re.sub(r"\[(\w*)\]", lambda found: f"[{comma.join(map(words.get, found[1]))}]", line)

    def program(self, count):
        text, last = "", None
        for _ in range(count):
            line, last = self.statement(last)
            line = self.in_words(line) if self.chance(0.12) else line
            line = line.replace("(", "(\n    ", 1) if self.chance(0.05) else line
            text += line + self.pick(["\n"] * 6 + ["; ", "  # a [note; (\n", "\n\n"])
        return text.rstrip("; ")


def _volume(text, extents):
    """At least the count of elements in any term."""
    statements = re.split(r";|(?<!\()\n", re.sub("#.*", "", text))
    labels = (
        set(re.findall("[a-dijklpq]", "".join(re.findall(r"\[.*?\]", each)))) for each in statements
    )
    return max(np.prod([max(extents[SPACE_OF[x]], 1.0) for x in each]) for each in labels)


def is_tame(evaluation):
    """Whether no order of evaluation comes near an overflow."""
    has_halves = np.dtype("f2") in evaluation.dtypes.values()
    return evaluation.largest < (2e3 if has_halves else 1e12)


def draw_program(rng, types=None, extents=None, most_statements=9):
    """`types` and `extents` are those to choose among."""
    while True:
        kinds = types or TYPES[rng.integers(len(TYPES))]
        sizes = [int(n) for n in rng.choice(extents or (LARGE if rng.random() < 0.3 else SMALL), 3)]
        writer = _Writer(rng, any(kind[0] == "c" for kind in kinds))
        text = writer.program(rng.integers(1, most_statements + 1))
        while _volume(text, sizes) > MOST_ELEMENTS:
            sizes[np.argmax(sizes)] = max(sizes) * 2 // 3
        inputs = {
            name: (tuple(sizes[space] for space in writer.inputs[name]), str(rng.choice(kinds)))
            for name in inputs_of(text)
        }
        last, *others = dict.fromkeys(reversed(writer.assigned))
        outputs = [last, *(name for name in others if writer.chance(0.35))]
        share = writer.pick([0, 0, 0.5, 0.8])
        constants = [name for name in inputs if writer.chance(share)]
        trial = Trial(text, inputs, [str(name) for name in rng.permutation(outputs)], constants)
        if is_tame(Evaluation(text, {name: trial.draw(rng, name) for name in inputs})):
            return trial
