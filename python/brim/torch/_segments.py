"""Splits a network's order into segments, at the intermediates that differentiation keeps.

A segment is the einsum between kept intermediates. Differentiating it takes one einsum for each of
its inputs, so with every intermediate kept the work is linear in the count of operands, and with
none it is quadratic. Tensors are numbered as in an order: n operands, then each segment's result.
"""

import heapq
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

from brim import _network
from brim._arrays import Shape
from brim._network import Labels, Network

Steps = dict[int, Labels]  # the two inputs of each step, by the number of its result


class Segment(NamedTuple):
    inputs: Labels
    network: Network
    order: Labels  # in the segment's own numbering, or () to search


def _laid_out(labels: Labels, partner: Labels, result: Labels) -> Labels:
    """Orders an intermediate's labels as a plan would: as a batch of matrices for the step that
    multiplies it by `partner` to give `result`."""
    summed = [label for label in dict.fromkeys(partner) if label in labels and label not in result]
    rest = [label for label in result if label in labels]
    if summed:
        rest.sort(key=lambda label: label not in partner)
    return (*rest, *summed)


def _terms(network: Network, strides: Sequence[Shape], order: Labels) -> list[Labels]:
    """The labels of every operand and intermediate, from the slowest in memory to the fastest."""
    count, steps = len(network.inputs), list(_network.steps_of(network, order))
    first_use = {label: rank for rank, label in enumerate(dict.fromkeys(chain(*network.inputs)))}
    terms = [
        tuple(label for _, label in sorted(zip(own, labels, strict=True), key=lambda m: -m[0]))
        for own, labels in zip(strides, network.inputs, strict=True)
    ]
    terms += [tuple(sorted(step.output, key=first_use.__getitem__)) for _, step in steps[:-1]]
    terms.append(network.output)
    for result, (pair, _) in reversed(list(enumerate(steps, count))):
        for own, partner in (pair, pair[::-1]):
            if own >= count:
                terms[own] = _laid_out(terms[own], terms[partner], terms[result])
    return terms


def _members(steps: Steps, kept: set[int], last: int) -> list[int]:
    """The steps of the segment that ends in `last`, in the order that they run."""
    members = [last]
    for member in members:
        members += [each for each in steps[member] if each in steps and each not in kept]
    return sorted(members)


def _choose_kept(
    steps: Steps, varies: Sequence[bool], sizes: dict[int, float], budget: int
) -> set[int]:
    """Keeps, again and again, the intermediate that saves the most steps for each byte. So a
    chain that cannot keep them all is split evenly."""
    kept: set[int] = set()
    offers: list[tuple[float, int, int]] = []  # the best intermediate of each segment

    def offer(last: int) -> None:
        # How many of the segment's inputs lie beneath each step, and how many of those vary.
        inputs: dict[int, int] = {}
        varying: dict[int, int] = {}
        members = _members(steps, kept, last)
        for step in members:
            inputs[step] = sum(inputs.get(each, 1) for each in steps[step])
            varying[step] = sum(varying.get(each, varies[each]) for each in steps[step])

        def saving(step: int) -> int:
            """Derivatives above it skip the steps below, and those below share the steps above."""
            above = (varying[last] - varying[step]) * (inputs[step] - 1)
            return above + max(varying[step] - 1, 0) * (inputs[last] - inputs[step])

        fitting = [step for step in members[:-1] if sizes[step] <= budget]
        if fitting and varying[last] > 1:
            heapq.heappush(offers, min((-saving(s) / sizes[s], s, last) for s in fitting))

    offer(max(steps))
    while offers:
        _, step, last = heapq.heappop(offers)
        if sizes[step] <= budget:
            budget -= int(sizes[step])
            kept.add(step)
            offer(step)
        offer(last)
    return kept


def split(
    network: Network,
    strides: Sequence[Shape],
    order: Labels,
    needed: Sequence[bool],
    size_of: Callable[[Labels], float],
    budget: int,
) -> list[Segment]:
    """Keeps intermediates of up to `budget` bytes in all, for the derivatives by the operands that
    are `needed`. The network is bound, and has three operands or more."""
    count, terms = len(needed), _terms(network, strides, order)
    terms[:count] = network.inputs
    steps = {count + i: order[2 * i : 2 * i + 2] for i in range(count - 1)}
    varies = list(needed)
    for first, second in steps.values():
        varies.append(varies[first] or varies[second])
    kept = _choose_kept(steps, varies, {step: size_of(terms[step]) for step in steps}, budget)

    ends = sorted({*kept, max(steps)})
    numbers = {node: number for number, node in enumerate((*range(count), *ends))}
    segments = []
    for last in ends:
        members = _members(steps, kept, last)
        read = [each for step in members for each in steps[step]]
        inputs = [each for each in read if each in numbers]
        own = {node: number for number, node in enumerate((*inputs, *members))}
        segments.append(
            Segment(
                tuple(numbers[each] for each in inputs),
                Network(tuple(terms[each] for each in inputs), terms[last]),
                tuple(own[each] for each in read) if len(members) > 1 else (),
            )
        )
    return segments
