import os

import numpy as np
import pytest
from trials import HAS_GPU, SEED


def pytest_report_header():
    return f"BRIM_TEST_SEED={SEED}"


@pytest.fixture
def rng(request):
    print(f"BRIM_TEST_SEED={SEED}")
    return np.random.default_rng([SEED, *os.fsencode(request.node.name)])


def present(name):
    if name == "cuda" and not HAS_GPU:
        pytest.skip("this machine has no NVIDIA GPU")
    return name


@pytest.fixture(params=["cpu", "sim", "cuda"])
def device(request):
    return present(request.param)


@pytest.fixture(params=["sim", "cuda"])
def gpu(request):
    return present(request.param)


@pytest.fixture(params=["cpu", "cuda"])
def real_device(request):
    return present(request.param)
