"""Compares the product with another build by turns, so that a machine's drift falls on both alike."""

import tempfile
from contextlib import chdir
from dataclasses import astuple
from pathlib import Path
from statistics import median

from harness import CHAINTAP, Cost
from workloads import Cases, Workload

# The product's cost, and the other build's.
Pair = tuple[Cost, Cost]
# In the order of a cost's fields.
UNITS = ("s", "CPU-s", "MB")


def take_turns(cases: Cases, other: str, is_product_first: bool) -> dict[str, Pair]:
    """Runs each case with both programs, each of which starts in a new folder with the workload's lists."""
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        for file in Path.cwd().glob("*.csv"):
            for folder in (ours, theirs):
                Path(folder, file.name).symlink_to(file)
        turns = [(ours, CHAINTAP), (theirs, other)]
        pairs = {}
        for name, case in cases.items():
            costs = {}
            for folder, program in turns if is_product_first else reversed(turns):
                with chdir(folder):
                    costs[folder] = case(program)
            pairs[name] = (costs[ours], costs[theirs])
        return pairs


def report(name: str, pairs: list[Pair]) -> None:
    """A ratio is the product's figure over the other's, so below 1 is better. The range shows the noise."""
    print(f"  {name}:")
    for field, unit in enumerate(UNITS):
        ours, theirs = ([astuple(cost)[field] for cost in side] for side in zip(*pairs))
        ratios = [our / their for our, their in zip(ours, theirs)]
        ratio = f"{median(ratios):.3f} times ({min(ratios):.3f} to {max(ratios):.3f})"
        print(f"    {unit:>5}: {ratio}, {median(ours):.2f} against {median(theirs):.2f}", flush=True)


def compare(workload: Workload, other: str, pairs: int) -> None:
    with workload as cases:
        rounds = [take_turns(cases, other, is_product_first=number % 2 == 0) for number in range(pairs)]
    for name in cases:
        report(name, [pair_by_case[name] for pair_by_case in rounds])
