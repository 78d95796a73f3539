"""`brim info --check`."""

import os
from pathlib import Path

import pytest
from conftest import preload

CPU_STRATEGIES = {"tiny", "outer", "elementwise", "dot", "plain", "presum"}
GPU_KERNELS = {"plain", "skinny", "gett", "elementwise", "mma", "mma-ws"}
GPU_STRATEGIES = GPU_KERNELS | {"gemm", "ttgt", "presum"}
TYPES = {"f16", "bf16", "f32", "f64", "c64", "c128"}


def rows_of(output):
    """The type, case, strategy, result and figures of each row."""
    lines = output.split("checking")[1].split("ratio\n")[1].split("\n\n")[0].splitlines()
    return [(row[:7].strip(), row[8:22].strip(), *row[23:].split()) for row in lines]


def assert_all_pass(output, types, strategies):
    rows = rows_of(output)
    assert {row[0] for row in rows} == types
    ran = [row for row in rows if row[3] == "ok"]
    assert output.endswith(f"\n{len(ran)} passed, 0 failed\n")
    assert {row[2] for row in ran} >= strategies | {"fused"}
    for each in types:
        assert {"chain", "expression", "block-sparse"} <= {row[1] for row in ran if row[0] == each}
    for *_, microseconds, measured, predicted, unit, ratio in ran:
        assert unit in ("GB/s", "GFLOP/s") and float(microseconds) > 0 and float(predicted) > 0
        low = (float(measured) - 0.005) / (float(predicted) + 0.005)
        high = (float(measured) + 0.005) / (float(predicted) - 0.005)
        assert low - 0.005 <= float(ratio) <= high + 0.005


def test_the_cpu_passes_in_every_type(brim):
    output = brim("info", "--check", "--device", "cpu").stdout
    assert_all_pass(output, TYPES, CPU_STRATEGIES)
    assert output.startswith("brim ") and "compiling" not in output


def test_a_simulated_gpu_passes(brim):
    output = brim("info", "--check", "--device", "sim", "--type", "f64").stdout
    assert_all_pass(output, {"f64"}, GPU_STRATEGIES)
    assert "compiling" in output and "from the host" in output


@pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="this machine has no NVIDIA GPU")
def test_the_gpu_is_checked_by_default(brim):
    assert "checking cuda:0" in brim("info", "--check").stdout


# The last element of each result is off by a part in a billion.
SPOILER = """
#include <brim.h>
#include <dlfcn.h>

static void spoil(brim_tensor output) {
    int64_t count = 1;
    for (int i = 0; i < output.layout.rank; i++)
        count *= output.layout.extents[i];
    ((double *)output.data.pointer)[count - 1] *= 1 + 1e-9;
}

static brim_layout planned;
static int64_t extents[8];

brim_status brim_plan_einsum(const char *equation, int count, const brim_layout *inputs,
                             const brim_layout *output, const brim_plan_options *options,
                             brim_plan **plan) {
    __typeof__(brim_plan_einsum) *real = dlsym(RTLD_NEXT, "brim_plan_einsum");
    for (int i = 0; i < output->rank; i++)
        extents[i] = output->extents[i];
    planned = (brim_layout){output->type, output->rank, extents};
    return real(equation, count, inputs, output, options, plan);
}

brim_status brim_plan_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options) {
    __typeof__(brim_plan_run) *real = dlsym(RTLD_NEXT, "brim_plan_run");
    brim_status status = real(plan, inputs, output, options);
    spoil((brim_tensor){planned, output});
    return status;
}

brim_status brim_program_run(brim_program *self, int input_count, const brim_named_tensor *inputs,
                             int output_count, const brim_named_tensor *outputs,
                             const brim_run_options *options) {
    __typeof__(brim_program_run) *real = dlsym(RTLD_NEXT, "brim_program_run");
    brim_status status = real(self, input_count, inputs, output_count, outputs, options);
    spoil(outputs->tensor);
    return status;
}
"""


def test_every_check_fails_on_a_wrong_result(brim):
    spoiled = os.environ | preload(Path.cwd(), SPOILER)
    result = brim("info", "--check", "--device", "cpu", "--type", "f64", status=1, env=spoiled)
    rows = rows_of(result.stdout)
    assert len(rows) >= 10 and {row[3] for row in rows} == {"FAILED"}
    assert result.stdout.endswith(f"\n0 passed, {len(rows)} failed\n")
    assert result.stderr.count("is wrong: element") == len(rows)


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["--check", "--type", "int"], 2, "not f16"),
        (["--device", "cpu"], 2, "go with --check"),
        (["--check", "cpu"], 2, "takes no arguments"),
        (["--check", "--device", "sim:9"], 1, "there is no sim:9"),
    ],
)
def test_bad_options_are_refused(brim, arguments, status, complaint):
    assert complaint in brim("info", *arguments, status=status).stderr
