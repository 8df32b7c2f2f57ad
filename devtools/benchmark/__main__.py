# SPDX-License-Identifier: BSD-3-Clause
"""Runs each row several times, and prints the median ratio for each placement of the two CPUs."""

import argparse
import os
import sys
from pathlib import Path
from statistics import median

from . import footprint
from .programs import Machine
from .rows import ROWS, Pair, Row

PLACEMENTS = ("close", "far")
FAR_FROM_NS = 200
FOOTPRINT = "footprint"


def placement(machine: Machine) -> str:
    return PLACEMENTS[machine.line_round_trip_ns() >= FAR_FROM_NS]


def collect(machine: Machine, row: Row, pairs: int) -> dict[str, list[Pair]]:
    """A virtual machine's CPUs move, so a pair counts only if they were placed alike throughout."""
    kept: dict[str, list[Pair]] = {name: [] for name in PLACEMENTS}
    for _ in range(pairs):
        before = placement(machine)
        pair = row.measure(machine)
        if placement(machine) == before:
            kept[before].append(pair)
    return kept


def report(row: Row, where: str, pairs: list[Pair]) -> bool:
    ratio = median(ours / theirs for ours, theirs in pairs)
    must = row.must[PLACEMENTS.index(where)]
    met = ratio < must if row.lower_is_better else ratio >= must
    ours, theirs = (median(side) * row.scale for side in zip(*pairs))
    print(f"| {row.work} | {where} ({len(pairs)}) | {ours:.3g} {row.unit} "
          f"| {row.yardstick}, {theirs:.3g} | {ratio:.2f} "
          f"| {'under ' * row.lower_is_better}{must:g}{'' if met else ', MISSED'} |", flush=True)
    return met


def run_rows(machine: Machine, rows: list[Row], pairs: int) -> bool:
    all_met = True
    print("| work | CPUs (pairs) | rpcdp | against | ratio | must |\n" + "| --- " * 6 + "|")
    for row in rows:
        kept = {where: found for where, found in collect(machine, row, pairs).items() if found}
        if not kept:
            print(f"| {row.work} | moved in every pair | | | | |")
        all_met &= all([bool(kept), *(report(row, where, found) for where, found in kept.items())])
    lost = map(machine.interrupted_percent, (machine.server_cpu, machine.client_cpu))
    print("\nA loop that only reads the clock loses {:.1f}% and {:.1f}% of the two CPUs to gaps "
          "above 2 us.".format(*lost))
    return all_met


def run_footprint(machine: Machine) -> bool:
    all_met = True
    print("\n| rpcdp-app | measured | must be under |\n" + "| --- " * 3 + "|")
    for figure in footprint.measure(machine):
        met = figure.value < figure.limit
        print(f"| {figure.name} | {figure.value:.3g} {figure.unit} "
              f"| {figure.limit:g}{'' if met else ', MISSED'} |", flush=True)
        all_met &= met
    return all_met


def main() -> int:
    names = [*(row.name for row in ROWS), FOOTPRINT]
    parser = argparse.ArgumentParser(
        prog="devtools/bench", description=__doc__,
        epilog="--no-install installs no packages. The exit status is 1 if a must is missed.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of: {' '.join(names)} (all)")
    parser.add_argument("--pairs", type=int, default=9, help="runs of each row (9)")
    parser.add_argument("--cpus", type=int, nargs=2, metavar=("SERVER", "CLIENT"),
                        default=sorted(os.sched_getaffinity(0))[-2:])
    parser.add_argument("--ucx", action="append", default=[""], metavar="PREFIX",
                        help="another UCX to try; the faster one counts in each pair")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no such row: {' '.join(unknown)}")
    if len(set(options.cpus)) < 2:
        parser.error("a benchmark needs two CPUs")
    chosen = options.rows or names
    machine = Machine(Path(os.environ.get("RPCDP_BUILD", "build")), options.cpus[0],
                      options.cpus[1], options.ucx)
    rows = [row for row in ROWS if row.name in chosen]
    met = not rows or run_rows(machine, rows, options.pairs)
    return 0 if (FOOTPRINT not in chosen or run_footprint(machine)) and met else 1


if __name__ == "__main__":
    sys.exit(main())
