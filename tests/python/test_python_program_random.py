"""Random programs against the reference. A failure prints its program."""

import numpy as np
import pytest
from program_reference import Evaluation
from program_trials import TRIALS, draw_program, is_tame
from test_python_foreign import WithDLPack, producer  # noqa: F401

import brim

# Each new expression compiles a kernel, which takes a second or more on the simulator.
COUNTS = {"cpu": 60, "sim": 1, "cuda": 8}
STATEMENTS = {"cpu": 9, "sim": 3, "cuda": 9}


class OnHost:
    gives_outputs = True

    def put(self, values):
        return values

    def get(self, array):
        return np.asarray(array)


class InBuffers(OnHost):
    def put(self, values):
        buffer = brim.Buffer(values.shape, values.dtype)
        buffer.write(values)
        return buffer


class AtPointers:
    """In the GPU's own memory, where a program only queues work and may replay a graph."""

    gives_outputs = False

    def __init__(self, producer):  # noqa: F811
        self.producer, self.mirrors = producer, {}

    def put(self, values):
        mirror = np.array(values.T, order="C").T
        array = WithDLPack(self.producer.upload(mirror))
        self.mirrors[array] = mirror
        return array

    def get(self, array):
        brim._core.synchronize(self.producer.device)
        self.producer.read_back()
        return self.mirrors[array]


def draw_outs(rng, trial, expected, home, given):
    """Some are new arrays of any layout and width, and some are inputs."""
    outs, free = {}, dict(given)
    for name in trial.outputs:
        form = expected.values[name].value.shape, expected.dtypes[name]
        alike = [each for each in free if trial.inputs[each] == form]
        if alike and rng.random() < 0.5:
            taken = alike[rng.integers(len(alike))]
            outs[name] = free.pop(taken), form[1], taken
        elif not home.gives_outputs or rng.random() < 0.3:
            dtype = np.result_type(form[1], str(rng.choice(["f2", "f2", "f8", "c8"])))
            outs[name] = (
                home.put(np.full(form[0], np.nan, dtype, rng.choice(["C", "F"]))),
                dtype,
                None,
            )
    return outs


def check(rng, trial, home, **options):
    """Later calls reuse what the first one made, so there are three, on new values."""
    print(f"\n{trial.text}\n{trial[1:]}\n{options}")
    constants = {name: trial.draw(rng, name) for name in trial.constants}
    place = home.put if rng.random() < 0.5 else np.asarray
    placed = {name: place(values) for name, values in constants.items()}
    step = brim.program(trial.text, trial.outputs, placed, **options)
    values = {name: trial.draw(rng, name) for name in trial.inputs if name not in constants}
    seed_of_outs = rng.integers(1 << 32)
    for _ in range(3):
        values = {name: np.empty_like(old) for name, old in values.items()} if _ else values
        for name, array in values.items():
            array[...] = trial.draw(rng, name)
        expected, before = (
            Evaluation(trial.text, constants | values),
            {n: v.copy() for n, v in values.items()},
        )
        if not is_tame(expected):
            continue
        given = {name: home.put(array) for name, array in values.items()}
        outs = draw_outs(np.random.default_rng(seed_of_outs), trial, expected, home, given)
        results = step(given, out={name: out for name, (out, _, _) in outs.items()})
        for name, result in zip(trial.outputs, results, strict=True):
            out, dtype, _ = outs.get(name, (result, None, None))
            assert result is out
            expected.assert_matches(name, home.get(result), dtype)
        for name in given.keys() - {taken for _, _, taken in outs.values()}:
            np.testing.assert_array_equal(home.get(given[name]), before[name])


def check_under_a_tight_limit(rng, trial, home, device):
    """It is the first that is not refused, so within a factor of 4 of the least."""
    for limit in 64 << np.arange(0, 20, 2):
        try:
            return check(rng, trial, home, device=device, memory_limit=limit)
        except MemoryError:
            continue
    pytest.fail(f"{limit} bytes are not enough")


def check_trials(rng, home, device):
    kind = device.partition(":")[0]
    for _ in range(COUNTS[kind] * TRIALS):
        trial = draw_program(rng, most_statements=STATEMENTS[kind])
        check(rng, trial, home, device=device)
        check_under_a_tight_limit(rng, trial, home, device)


def test_from_host_arrays(rng, device):
    check_trials(rng, OnHost(), device)


def test_from_buffers(rng, device):
    check_trials(rng, InBuffers(), device)


def test_from_device_arrays(rng, producer):  # noqa: F811
    check_trials(rng, AtPointers(producer), producer.device)


def test_the_reference_follows_the_definition():
    x, y = np.array([1.0, 2]), np.array([10.0, 20, 30])
    text = """
        apart[] = x[i] + y[a]; together[] = (x[i] + y[a])
        d[ii] = x[i]
        d[ij] += 1  # to every element
        d[ii] -= x[i] * y[a] / 60
        wide[i1,a] = x[i1,] - y[a]
    """
    found = {
        name: each.value.tolist()
        for name, each in Evaluation(text, {"x": x, "y": y}).values.items()
    }
    assert (found["apart"], found["together"], found["d"]) == (63, 129, [[1, 1], [1, 1]])
    assert found["wide"] == [[-9, -19, -29], [-8, -18, -28]]
