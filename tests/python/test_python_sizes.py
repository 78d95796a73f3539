"""Views at the sizes where the planners make their real choices, which a plain loop cannot check.

The values are small integers, so every order of summation gives PyTorch's result exactly.
"""

import math

import pytest
from trials import SCALE

import brim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

TYPES = [torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.cdouble]
# For each device: the trials, and the most elements in an operand and products in all.
EFFORT = {"cpu": (25, 2**20, 2**26), "cuda": (150, 2**25, 2**34)}
# Which of A, B and the output have a label, and how often that is drawn.
ROLES = {"ad": 0.3, "bd": 0.25, "ab": 0.3, "abd": 0.09, "a": 0.03, "b": 0.03}


def draw_terms(rng, most_elements, most_products):
    """Two terms or one, then the output's, and each label's extent."""
    while True:
        labels = "ijklmnopqr"[: rng.integers(2, 11)]
        roles = {label: rng.choice(list(ROLES), p=list(ROLES.values())) for label in labels}
        operands = "abd" if rng.random() < 0.85 else "ad"
        roles = {label: role for label, role in roles.items() if "b" in operands or "a" in role}
        terms = ["".join(x for x in rng.permutation(list(roles)) if name in roles[x])
                 for name in operands]  # fmt: skip
        extent = {label: int(2 ** rng.uniform(1, 1 + 36 / len(labels))) for label in roles}
        if rng.random() < 0.3:
            extent = {label: n + -n % rng.choice([2, 8]) for label, n in extent.items()}
        largest = max(math.prod(extent[label] for label in term) for term in terms)
        products = math.prod(extent.values())
        if most_elements / 64 < largest <= most_elements and products <= most_products:
            return terms, extent


def draw_view(rng, shape, dtype, device):
    """A view of -1, 0 and 1 that may be permuted, offset and have gaps, and the NaNs around it."""
    strides, size = [0] * len(shape), 1
    has_gaps = rng.random() < 0.5
    for mode in rng.permutation(len(shape)):
        if has_gaps and size < 4 * math.prod(shape) and rng.random() < 0.3:
            size += int(rng.integers(1, min(size, 8) + 1))
        strides[mode], size = size, size * shape[mode]
    offset = int(rng.choice([0, 0, 0, 1, 2, 3, 4, 8]))
    whole = torch.full((offset + size + 64,), math.nan, dtype=dtype, device=device)
    view = whole.as_strided(shape, strides, offset)
    parts = torch.view_as_real(view) if dtype.is_complex else view
    parts.copy_(torch.randint(-1, 2, parts.shape, dtype=torch.int8, device=device))
    return view, whole


def draw_types(rng, count):
    """The inputs' and then the output's, which is complex if any is."""
    if rng.random() < 0.8:
        return [TYPES[rng.integers(len(TYPES))]] * count
    types = [TYPES[i] for i in rng.integers(len(TYPES), size=count)]
    if any(each.is_complex for each in types):
        types[-1] = TYPES[rng.integers(4, 6)]
    return types


def check_trial(rng, device, most_elements, most_products):
    terms, extent = draw_terms(rng, most_elements, most_products)
    equation = ",".join(terms[:-1]) + "->" + terms[-1]
    streams = device == "cuda" and rng.random() < 0.1
    home = "cpu" if streams else device
    drawn = [draw_view(rng, [extent[label] for label in term], dtype, home)
             for term, dtype in zip(terms, draw_types(rng, len(terms)), strict=True)]  # fmt: skip
    inputs = [view.conj() if rng.random() < 0.3 else view for view, _ in drawn[:-1]]
    out, around = drawn[-1]
    alpha, beta = int(rng.choice([1, 1, -2])), int(rng.choice([0, 0, 3]))
    limit = int(2 ** rng.uniform(22, 28)) if streams or rng.random() < 0.1 else None

    wide = torch.cdouble if out.is_complex() else torch.double
    sums = torch.einsum(equation, *(each.to(device, wide) for each in inputs))
    expected = around.clone()
    expected.as_strided(out.shape, out.stride(), out.storage_offset()).copy_(
        alpha * sums + beta * out.to(device, wide)
    )
    if beta == 0:
        out.fill_(math.nan)
    what = f"{equation} {extent} alpha={alpha} beta={beta} memory_limit={limit} on {home}"
    print(what, [(view.dtype, view.stride(), view.storage_offset()) for view, _ in drawn])
    brim.einsum(
        equation, *inputs, out=out, alpha=alpha, beta=beta, casting="same_kind", device=device,
        memory_limit=limit,
    )  # fmt: skip
    assert torch.equal(around.nan_to_num(0.25), expected.nan_to_num(0.25)), what


def test_large_views_give_exact_sums_and_leave_their_gaps(rng, real_device):
    torch.manual_seed(rng.integers(2**31))
    trials, most_elements, most_products = EFFORT[real_device]
    for _ in range(trials * SCALE):
        check_trial(rng, real_device, most_elements, most_products)
