"""Prints the figures of the manual's performance page, as a Markdown table."""

import argparse
import os
import platform

import salt.version

from benchmarks.cases import CASES
from saltext_ec2xacct.sandbox import guard
from tests.support import stock

HEADINGS = ("Work", "Stock", "Ours", "Ratio", "Target", "Our memory", "Sandbox CPU")


def cells(row):
    beside = ["", "", ""]
    if row.stock:
        ratio = row.stock.seconds / row.ours.seconds
        verdict = "met" if ratio >= row.target else "MISSED"
        beside = [f"{row.stock.seconds:.1f} s", f"{ratio:.2f}", f"{row.target:g}, {verdict}"]
    ours = row.ours
    used = (f"{ours.megabytes:.0f} MB", f"{ours.sandbox_seconds:.1f} s")
    return row.work, beside[0], f"{ours.seconds:.1f} s", *beside[1:], *used


def show(texts):
    print(f"| {' | '.join(texts)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each command")
    options = parser.parse_args()
    if not CASES.keys() >= set(options.cases):
        parser.error(f"the cases are {', '.join(CASES)}")
    if not stock.is_available():
        parser.error("this Salt has no stock ec2 driver; use 3007")
    guard.install()
    machine = f"{os.cpu_count()} cores ({platform.machine()})"
    print(f"Salt {salt.version.__version__}, Python {platform.python_version()}, {machine}\n")
    show(HEADINGS)
    show(["---"] * len(HEADINGS))
    for name in options.cases or CASES:
        for row in CASES[name](options.runs):
            show(cells(row))


main()
