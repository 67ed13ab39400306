"""`python -m benchmarks [NAME ...]` prints a Markdown table for each benchmark module."""

import compileall
import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import rfsense
from benchmarks.harness import Row

TITLES = {"adaptive": "Radar detectors", "ris": "Surfaces", "start_up": "Start-up", "stats": "Thresholds"}


def duration(seconds: float) -> str:
    for unit, factor in (("s", 1), ("ms", 1e3)):
        if seconds * factor >= 1:
            return f"{figure(seconds * factor)} {unit}"
    return f"{figure(seconds * 1e6)} µs"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(row: Row) -> str:
    memory = "" if row.ours.megabytes is None else f"{row.ours.megabytes:,.0f} MB"
    cells = [row.job, row.size, duration(row.ours.seconds), memory, row.peer_name or "", "", ""]
    if row.peer:
        ratio = row.peer.seconds / row.ours.seconds
        cells[-2:] = duration(row.peer.seconds), f"{figure(ratio)}×"
    return f"| {' | '.join(cells)} |"


def main() -> None:
    compileall.compile_dir(Path(rfsense.__file__).parent, quiet=1)  # as installing does
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for name in sys.argv[1:] or [name for name in found if name not in ("__main__", "harness")]:
        module = import_module(f"benchmarks.{name}")
        print(f"## {TITLES.get(name, name.capitalize())}\n\n{module.__doc__.strip()}\n")
        print("| Job | Input | rfsense | Peak memory | Peer | Peer's time | Speed ratio |")
        print("|---|---|--:|--:|---|--:|--:|")
        with tempfile.TemporaryDirectory() as folder:
            for row in module.rows(Path(folder)):
                print(line(row), flush=True)
        print()


if __name__ == "__main__":
    main()
