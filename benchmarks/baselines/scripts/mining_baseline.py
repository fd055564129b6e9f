"""Runs one baseline miner, in that baseline's environment, on Python 3.11.

Usage: `python mining_baseline.py NAME file|lists FILE SUPPORT [LINKS]`.

Prints the CPU seconds from the input to patterns, and the number of patterns of two pages or more.
With `lists`, the file is loaded into Python lists before the clock starts, and the patterns must be
Python objects when it stops. With LINKS, only simple paths of that graph are counted, and the time
includes that filter.
"""

import importlib
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import pairwise

Patterns = Iterable[Sequence[int]]


def read_rows(path: str) -> list[list[int]]:
    with open(path) as lines:  # noqa: PTH123
        return [list(map(int, line.split())) for line in lines]


def run_cspade(input_path: str, support: float, from_lists: bool) -> tuple[float, Patterns]:
    """Return the process time at the start, and the patterns, which are parsed lazily."""
    helpers = importlib.import_module("pycspade.helpers")
    source: dict[str, object] = {"filename": input_path}
    if from_lists:
        source = {"data": [[row[0], row[1], row[3:]] for row in read_rows(input_path)]}
    start = time.process_time()
    lines = helpers.spade(**source, support=support, numpart=1, parse=False)["seqstrm"].splitlines()
    return start, (tuple(map(int, line.split(" -- ")[0].split(" -> "))) for line in lines)


def run_effspm(
    input_path: str, support: float, from_lists: bool, algorithm: str
) -> tuple[float, Patterns]:
    """Return the process time at the start, and the patterns, whose items are negated."""
    effspm = importlib.import_module("effspm")
    source = read_rows(input_path) if from_lists else input_path
    start = time.process_time()
    return start, getattr(effspm, algorithm)(source, support)["patterns"]


def main(name: str, source: str, input_path: str, support: str, links_path: str = "") -> None:
    from_lists = source == "lists"
    links = read_rows(links_path) if links_path and from_lists else []
    if name == "cSPADE":
        start, patterns = run_cspade(input_path, float(support), from_lists)
    else:
        start, patterns = run_effspm(input_path, float(support), from_lists, name)
    if links_path:
        sign = 1 if name == "cSPADE" else -1
        arcs = {(sign * arc[0], sign * arc[1]) for arc in links or read_rows(links_path)}
        patterns = [
            pattern
            for pattern in patterns
            if arcs.issuperset(pairwise(pattern)) and len(set(pattern)) == len(pattern)
        ]
    elif from_lists:
        patterns = list(patterns)
    cpu_seconds = time.process_time() - start
    print(cpu_seconds, sum(len(pattern) > 1 for pattern in patterns))


if __name__ == "__main__":
    main(*sys.argv[1:])
