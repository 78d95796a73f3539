"""Fits a cost model's weights to timings, by least squares on the logarithms of both.

The model is the C code that the planner runs, in a shared library: see model.h, which also defines
case, sample and weight. The fit starts from a prior that is kept apart from its result, so running
it again gives the same weights.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

Vector = NDArray[np.float64]


class Model:
    """A model's library, with its timings loaded."""

    def __init__(self, library: Path, timings: Path, chosen: Sequence[str] = ()) -> None:
        self._library = ctypes.CDLL(str(library))
        for each in chosen:
            self._library.model_choose.restype = ctypes.c_bool
            if not self._library.model_choose(each.encode()):
                raise ValueError(f"{library} has no model {each}")
        self._library.model_weight_name.restype = ctypes.c_char_p
        self.names: list[str] = []
        while name := self._library.model_weight_name(len(self.names)):
            self.names.append(name.decode())
        count = self._library.model_load(bytes(timings))
        if count <= 0:
            raise ValueError(f"cannot load any timings from {timings}")
        self.cases = np.empty(count, np.intc)
        self.seconds = np.empty(count)
        self._library.model_samples(self.cases.ctypes, self.seconds.ctypes)

    def predict(self, weights: Vector | None = None) -> Vector:
        """Each sample's seconds, by default with the weights that were compiled in."""
        seconds = np.empty_like(self.seconds)
        given = None if weights is None else np.ascontiguousarray(weights, np.float64).ctypes
        self._library.model_predict(given, seconds.ctypes)
        return seconds

    def features(self, weights: Vector) -> tuple[NDArray[np.intc], Vector, NDArray[np.float32]]:
        """For a model with a learned correction, each sample's network, excess and features."""
        given = np.ascontiguousarray(weights, np.float64).ctypes
        networks, excesses = np.empty_like(self.cases), np.empty_like(self.seconds)
        width = self._library.model_features(given, None, None, None)
        values = np.empty((len(networks), width), np.float32)
        self._library.model_features(given, networks.ctypes, excesses.ctypes, values.ctypes)
        return networks, excesses, values

    def best_of_each_case(self, seconds: Vector) -> NDArray[np.intp]:
        """For each case, the sample for which `seconds` is least."""
        order = np.lexsort((seconds, self.cases))
        return order[np.unique(self.cases[order], return_index=True)[1]]

    def accuracy(self, weights: Vector | None = None) -> str:
        """The median error, and the speed of the model's picks beside the fastest samples."""
        predicted = self.predict(weights)
        error = np.median(np.abs(predicted / self.seconds - 1))
        fastest = self.seconds[self.best_of_each_case(self.seconds)]
        picked = self.seconds[self.best_of_each_case(predicted)]
        share = np.exp(np.mean(np.log(fastest / picked)))
        return f"median error {error:.1%}; picks reach {share:.3f} of the fastest samples' speed"


@dataclass(frozen=True)
class Loss:
    """How errors count. A planner only needs the order of a case's fast samples."""

    pull: float = 0.02
    """The cost of a weight's squared log distance from its prior."""
    shared: float = 0.6
    """The factor on an error that all of a case's samples share."""
    optimism: float = 1.5
    """The factor on a prediction that is too low: a search finds exactly those."""
    outlier: float = 0.25
    """Log errors beyond this count linearly, since some samples are slow for unmodelled reasons."""


def fit(model: Model, prior: Vector, loss: Loss, most_rounds: int = 20) -> Vector:
    """The weights that minimize the loss."""
    cases, measured = model.cases, model.seconds
    # A sample matters if it is fast, or if the prior believes that it is.
    fastest = measured[model.best_of_each_case(measured)][cases]
    importance = np.minimum(1, fastest / np.minimum(measured, model.predict(prior)))
    case_importance = np.bincount(cases, importance)

    def residuals(log_ratios: Vector) -> Vector:
        errors = np.log(model.predict(prior * np.exp(log_ratios)) / measured)
        shared = (np.bincount(cases, errors * importance) / case_importance)[cases]
        own = errors - shared
        own *= np.where(own < 0, loss.optimism, 1) / (1 + (own / loss.outlier) ** 2) ** 0.25
        of_samples = importance * (own + loss.shared * shared)
        return np.concatenate([of_samples, np.sqrt(loss.pull) * log_ratios])

    found = least_squares(residuals, np.zeros_like(prior), ftol=1e-4, max_nfev=most_rounds)
    weights: Vector = prior * np.exp(found.x)
    return weights


def read_values(path: Path) -> dict[str, float]:
    """Reads lines of a name and a value. A line that starts with # is a comment."""
    rows = [line.split() for line in path.read_text().splitlines() if line and line[0] != "#"]
    return {name: float(value) for name, value in rows}


def read_prior(path: Path, names: list[str], prefixes: tuple[str, ...] = ("",)) -> Vector:
    """The values of `names`, which must be all that start with one of the prefixes."""
    values = {name: value for name, value in read_values(path).items() if name.startswith(prefixes)}
    if odd := sorted(values.keys() ^ set(names)):
        raise ValueError(f"{path} and the model disagree on these weights: {', '.join(odd)}")
    return np.array([values[name] for name in names])


def write_weights(path: Path, opening: str, names: list[str], weights: Vector) -> None:
    """Writes a C file. `opening` is its text up to the brace of the initializer."""
    fields = "".join(f"    .{n} = {w:.4g},\n" for n, w in zip(names, weights, strict=True))
    path.write_text(f"{opening} {{\n{fields}}};\n")


def report(model: Model) -> None:
    print(f"{len(model.seconds)} samples of {model.cases.max() + 1} cases")
    print("present weights:", model.accuracy())


def refit(model: Model, prior: Path, loss: Loss, source: Path, opening: str) -> None:
    """Fits the weights, and rewrites the C file that holds them."""
    weights = fit(model, read_prior(prior, model.names), loss)
    print("fitted weights: ", model.accuracy(weights))
    write_weights(source, opening, model.names, weights)
