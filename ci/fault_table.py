"""Prints the table in docs/faults.md: what the quick suite makes of each seeded fault, under its own check alone.

It needs `verify` on the PATH, and fails if a fault gets through, or if its printed command or its report does not
reproduce it.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

DIVERGED = 1
PAGE = Path(__file__).parents[1] / "docs/faults.md"


class Fault(NamedTuple):
    name: str
    description: str
    check: str


def seeded_faults() -> list[Fault]:
    listing = subprocess.run(["verify", "list", "candidates"], capture_output=True, text=True, check=True).stdout
    return [Fault(*fields) for fields in re.findall(r"fault:(\w+) +(.*) \[(\w+)\]", listing)]


def status_of(command: list[str], folder: str) -> int:
    return subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False).returncode


def first_divergence(fault: Fault, options: list[str], folder: str) -> dict[str, Any]:
    """With its "case"; or empty if the fault gets through."""
    command = ["verify", "--candidate", f"fault:{fault.name}", "--fail-fast", "--json", "run.json", *options]
    if status_of(command, folder) != DIVERGED:
        return {}
    trial = json.loads(Path(folder, "run.json").read_text())["trials"][-1]
    return {"case": trial["case"].split("/")[0], **trial["divergences"][0]}


def recorded_cases() -> dict[str, str]:
    return dict(re.findall(r"^\| `(\w+)` \| [^|]* \| \w+ \| `(\w+)` \|", PAGE.read_text(), re.MULTILINE))


def row(fault: Fault, likely_case: str) -> str:
    options = ["--device", "cpu", "--suite", "quick", "--check", fault.check]
    with tempfile.TemporaryDirectory() as folder:
        found = first_divergence(fault, [*options, "--case", likely_case], folder) if likely_case else {}
        found = found or first_divergence(fault, options, folder)
        if not found:
            sys.exit(f"fault:{fault.name} gets through {fault.check}")
        for command in (shlex.split(found["reproduce"]), ["verify", "--device", "cpu", "--input", found["report"]]):
            if status_of(command, folder) != DIVERGED:
                sys.exit(f"fault:{fault.name} does not come back under: {shlex.join(command)}")
    cells = [f"`{fault.name}`", fault.description, fault.check, f"`{found['case']}`", found["stage"], found["pattern"]]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recorded", action="store_true", help="save time: start at the case that the page records")
    parser.add_argument("--check", action="store_true", help="fail unless the page has this table")
    arguments = parser.parse_args()

    likely_cases = recorded_cases() if arguments.recorded else {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = list(pool.map(lambda fault: row(fault, likely_cases.get(fault.name, "")), seeded_faults()))
    heading = ["| Fault | What it does | Check | First case | Stage | Pattern |", "|---|---|---|---|---|---|"]
    table = "\n".join(heading + rows)
    print(table)
    if arguments.check and table not in PAGE.read_text():
        sys.exit(f"{PAGE} does not have this table")


if __name__ == "__main__":
    main()
