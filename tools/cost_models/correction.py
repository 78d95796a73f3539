"""Fits the small networks that correct the GPU's cost models: see cost/correction.h.

A planner needs each case's fastest sample to be predicted fastest. So besides each sample's error,
the loss has the time that is lost by picking among a case's samples as the predictions suggest.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from fit import Model, Vector
from torch import Tensor, nn

FIRST_WIDTH, SECOND_WIDTH, LEAST_CORRECTION = 32, 16, 0.2
EPOCHS, CASES_AT_ONCE, RATE, DECAY = 90, 256, 1e-2, 0.2
SHARED_ERROR = 0.5
"""The factor on an error that all of a case's samples share, which changes no pick."""
OPTIMISM = 1.3
"""The factor on a prediction that is too low: a search finds exactly those."""
PICK_WEIGHT = 0.6
PICK_SOFTNESS = 0.025
"""Predictions that differ by this share are about equally likely to be picked."""


@dataclass(frozen=True)
class Samples:
    """Each tensor has a row for each case, which is padded to the most samples that one has."""

    features: Tensor
    networks: Tensor
    """Each sample's model, by its place among the chosen ones, or -1 if it is not corrected."""
    exists: Tensor
    excess: Tensor
    """As a share of the modelled seconds."""
    modelled: Tensor
    """Logarithms of seconds, as the next is."""
    measured: Tensor


def gather_samples(model: Model, weights: Vector) -> Samples:
    networks, excesses, features = model.features(weights)
    modelled = model.predict(weights)
    places = np.arange(len(model.cases)) - np.searchsorted(model.cases, model.cases)

    def by_case(values: np.ndarray, padding: float = 0) -> Tensor:
        shape = (model.cases.max() + 1, places.max() + 1, *values.shape[1:])
        rows = np.full(shape, padding, values.dtype)
        rows[model.cases, places] = values
        return torch.from_numpy(rows)

    return Samples(
        by_case(features),
        by_case(networks, -1),
        by_case(np.ones(len(places), bool)),
        by_case((excesses / modelled).astype(np.float32)),
        by_case(np.log(modelled).astype(np.float32)),
        by_case(np.log(model.seconds).astype(np.float32)),
    )


class Network(nn.Module):
    """Gives the logarithm of a factor. It is fitted on features of unit variance."""

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.least, self.most = features.amin(0), features.amax(0)
        self.mean, spread = features.mean(0), features.std(0)
        self.scale = torch.where(self.most > self.least, 1 / spread, 0)
        self.first = nn.Linear(features.shape[1], FIRST_WIDTH)
        self.second = nn.Linear(FIRST_WIDTH, SECOND_WIDTH)
        self.last = nn.Linear(SECOND_WIDTH, 1)

    def forward(self, features: Tensor) -> Tensor:
        scaled = (features.clamp(self.least, self.most) - self.mean) * self.scale
        total = self.last(self.second(self.first(scaled).relu()).relu())[:, 0]
        return -math.log(LEAST_CORRECTION) * nn.functional.softsign(total)

    @torch.no_grad()
    def as_initializer(self) -> str:
        """The fields of a `correction`, with the scaling folded into the first layer."""

        def braced(values: Tensor) -> str:
            if values.dim() == 0:
                return f"{float(f'{values:.5g}')}f"
            if values.dim() > 1:
                return "{\n" + "".join(f"{braced(row)},\n" for row in values) + "}"
            return "{" + ",".join(map(braced, values)) + "}"

        first = self.first.weight * self.scale
        fields = {
            "least": self.least,
            "most": self.most,
            "first": first.T,
            "first_bias": self.first.bias - first @ self.mean,
            "second": self.second.weight.T,
            "second_bias": self.second.bias,
            "last": self.last.weight[0],
            "last_bias": self.last.bias[0],
        }
        return "".join(f".{name} = {braced(values)},\n" for name, values in fields.items())


def predict(networks: list[Network], samples: Samples, cases: Tensor) -> Tensor:
    """The logarithms of the corrected seconds of some cases' samples."""
    excess, features = samples.excess[cases], samples.features[cases]
    factors = torch.zeros_like(excess)
    for number, network in enumerate(networks):
        own = samples.networks[cases] == number
        factors = factors.index_put((own,), network(features[own]))
    return samples.modelled[cases] + (excess * factors.expm1()).log1p()


def loss_of(predicted: Tensor, measured: Tensor, exists: Tensor) -> Tensor:
    lost = measured - measured.masked_fill(~exists, math.inf).amin(1, keepdim=True)
    picked = (-predicted / PICK_SOFTNESS).masked_fill(~exists, -math.inf).softmax(1)
    importance = torch.where(exists, (-lost).exp(), 0)
    errors = predicted - measured
    shared = (importance * errors).sum(1, keepdim=True) / importance.sum(1, keepdim=True)
    errors = errors - (1 - SHARED_ERROR) * shared
    sizes = nn.functional.smooth_l1_loss(
        errors, torch.zeros_like(errors), reduction="none", beta=0.03
    )
    errors = sizes * torch.where(errors < 0, OPTIMISM, 1)
    regret = (picked * lost.masked_fill(~exists, 0)).sum(1).mean()
    return (importance * errors).sum() / importance.sum() + PICK_WEIGHT * regret


def fit_networks(samples: Samples, count: int) -> list[Network]:
    """It is seeded, and uses one thread, so that it repeats."""
    torch.manual_seed(1)
    torch.set_num_threads(1)
    networks = [Network(samples.features[samples.networks == i]) for i in range(count)]
    case_count = len(samples.exists)
    optimizer = torch.optim.AdamW(nn.ModuleList(networks).parameters(), weight_decay=DECAY)
    steps = EPOCHS * math.ceil(case_count / CASES_AT_ONCE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)
    for _ in range(EPOCHS):
        for cases in torch.split(torch.randperm(case_count), CASES_AT_ONCE):
            optimizer.zero_grad()
            predicted = predict(networks, samples, cases)
            loss = loss_of(predicted, samples.measured[cases], samples.exists[cases])
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
    return networks
