"""Measures everything again: the baseline, the chart, and every table of docs/benchmarks.md.

    python benchmarks/refresh.py CORPORA [--only TEXT]

CORPORA holds the folders that the page names. Each `sh` block there is one command of the driver,
and the table after it is replaced by what that prints. The prose is left to the reader to check.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
_BLOCK = re.compile(r"^(```sh\npython benchmarks (.*)\n```\n\n)(?:\|.*\n)*", re.MULTILINE)


def table_of(arguments: str, folder: Path) -> str:
    """The shell expands the braces in `arguments`. The chart is drawn into the checkout."""
    arguments = arguments.replace("--chart docs/", f"--chart {shlex.quote(str(ROOT))}/docs/")
    command = f"{shlex.join([sys.executable, str(ROOT / 'benchmarks')])} {arguments}"
    print(f"python benchmarks {arguments}", flush=True)
    table = subprocess.check_output(["bash", "-c", command], cwd=folder, text=True)
    print(table, flush=True)
    return table


def refresh_page(page: Path, folder: Path, only: str) -> None:
    """Each table is saved as soon as it is there, so a failure loses none before it."""
    for block in list(_BLOCK.finditer(page.read_text())):
        if only in block[2]:
            table = table_of(block[2], folder)
            page.write_text(page.read_text().replace(block[0], block[1] + table))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the baseline, chart and tables again.")
    parser.add_argument("corpora", metavar="CORPORA", type=Path)
    parser.add_argument("--only", metavar="TEXT", default="", help="only the commands with this")
    arguments = parser.parse_args()
    baseline = shlex.quote(str(ROOT / "benchmarks/baseline.json"))
    recording = f"--batch ci --mode model --template case,syncs,cycles --save-baseline {baseline}"
    if arguments.only in recording:
        table_of(recording, arguments.corpora)
    refresh_page(ROOT / "docs/benchmarks.md", arguments.corpora, arguments.only)


if __name__ == "__main__":
    main()
