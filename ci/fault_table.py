"""Prints the table in docs/faults.md: what the quick suite makes of each seeded fault, under its own check alone.

It needs `verify` on the PATH, and fails if a fault gets through, or if its printed command or its report does not
reproduce it.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def status_of(command: list[str], folder: str) -> int:
    return subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False).returncode


def row(name: str, description: str, check: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        status_of(
            f"verify --device cpu --candidate fault:{name} --check {check} --fail-fast --json run.json".split(), folder
        )
        trial = json.loads(Path(folder, "run.json").read_text())["trials"][-1]
        if not trial["divergences"]:
            sys.exit(f"fault:{name} gets through {check}")
        found = trial["divergences"][0]
        for command in (shlex.split(found["reproduce"]), ["verify", "--device", "cpu", "--input", found["report"]]):
            if status_of(command, folder) != 1:
                sys.exit(f"fault:{name} does not come back under: {shlex.join(command)}")
    case = trial["case"].split("/")[0]
    return f"| `{name}` | {description} | {check} | `{case}` | {found['stage']} | {found['pattern']} |"


def main() -> None:
    listing = subprocess.run(["verify", "list", "candidates"], capture_output=True, text=True, check=True).stdout
    print("| Fault | What it does | Check | First case | Stage | Pattern |\n|---|---|---|---|---|---|")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print("\n".join(pool.map(lambda fault: row(*fault), re.findall(r"fault:(\w+) +(.*) \[(\w+)\]", listing))))


if __name__ == "__main__":
    main()
