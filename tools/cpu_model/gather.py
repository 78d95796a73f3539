"""Gathers timings, by running cpu_measure in several settings.

Settings with few threads run side by side, each on cores of its own. The last has every core.
The first cases of each setting go to one table, to be fitted, and the rest to another, to check
the fit with.
"""

import argparse
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple


class Setting(NamedTuple):
    threads: int
    least_kb: int
    most_kb: int
    isa: str = "avx512"  # the best that may be used


NARROW = [
    Setting(2, 30_000, 400_000),
    Setting(2, 30_000, 400_000),
    Setting(2, 30_000, 400_000),
    Setting(2, 10_000, 400_000, "avx2"),
    Setting(2, 500, 100_000),
    Setting(1, 100, 200_000),
]
WIDE_SHARE = 0.2  # of the time
FITTED_CASES = 170  # of each setting


def one_cpu_of_each_core() -> list[int]:
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text(), cpu)
    return list(cores.values())


def measure(program: Path, seed: int, seconds: float, setting: Setting, cpus: list[int]) -> str:
    numbers = [seed, max(1, round(seconds)), setting.least_kb, setting.most_kb]
    command = ["taskset", "-c", ",".join(map(str, cpus)), str(program), *map(str, numbers)]
    variables = {"BRIM_NUM_THREADS": str(len(cpus)), "BRIM_CPU_ISA": setting.isa}
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def batches(cores: list[int]) -> list[list[tuple[Setting, list[int]]]]:
    """Groups the narrow settings into batches that fit the cores, and gives each its own."""
    groups: list[list[tuple[Setting, list[int]]]] = []
    free: list[int] = []
    for setting in NARROW:
        if len(free) < setting.threads:
            groups.append([])
            free = cores
        groups[-1].append((setting, free[: setting.threads]))
        free = free[setting.threads :]
    return groups


def gather(program: Path, seed: int, seconds: float) -> list[str]:
    """Each setting's output."""
    groups = batches(one_cpu_of_each_core())
    each = seconds * (1 - WIDE_SHARE) / len(groups)
    outputs: list[str] = []
    for group in groups:
        with ThreadPoolExecutor(len(group)) as pool:
            runs = [
                pool.submit(measure, program, own_seed, each, setting, cpus)
                for own_seed, (setting, cpus) in enumerate(group, seed + len(outputs))
            ]
        outputs += [run.result() for run in runs]
    cpus = sorted(os.sched_getaffinity(0))
    wide = Setting(len(cpus), 10_000, 400_000)
    return [*outputs, measure(program, seed + len(outputs), seconds * WIDE_SHARE, wide, cpus)]


def write_table(path: Path, heading: str, outputs: list[str], kept: slice) -> None:
    with path.open("w") as table:
        table.write(f"# {heading}\n# timings.h describes the rows.\n")
        for output in outputs:
            machine, *cases = re.split(r"^(?=case\t)", output, flags=re.MULTILINE)
            table.writelines([machine, *cases[kept]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the path of cpu_measure")
    parser.add_argument("fitted", type=Path, help="the table to write for the fit")
    parser.add_argument("held_out", type=Path, help="the table to write for checking it")
    parser.add_argument("--seconds", type=float, default=140, help="in all")
    parser.add_argument("--seed", type=int, default=1, help="each setting takes the next")
    options = parser.parse_args()

    outputs = gather(options.program.resolve(), options.seed, options.seconds)
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    heading = (
        f"Written by gather.py on {model[1] if model else 'an unnamed processor'}: "
        f"{len(one_cpu_of_each_core())} cores, {len(os.sched_getaffinity(0))} threads."
    )
    write_table(options.fitted, heading, outputs, slice(FITTED_CASES))
    write_table(options.held_out, heading, outputs, slice(FITTED_CASES, None))


if __name__ == "__main__":
    main()
