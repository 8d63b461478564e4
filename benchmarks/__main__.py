"""python -m benchmarks [NAME...]: run the named benchmarks, or all, and print one table."""

import importlib
import pkgutil
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table


def main(wanted: list[str]) -> int:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [each.name for each in found if not each.name.startswith("_")]
    if strangers := set(wanted) - set(names):
        print(f"no benchmark {min(strangers)}; there are {', '.join(names)}", file=sys.stderr)
        return 2
    table = Table("Work", "Measured", "Target", "")
    for name in wanted or names:
        for row in importlib.import_module(f"benchmarks.{name}").measure():
            verdict = "met" if row.met else "MISSED"
            print(f"{name}: {row.work}: {row.measured} ({verdict})", file=sys.stderr, flush=True)
            table.add_row(row.work, row.measured, row.target, verdict)
    Console(markup=False).print(table)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
