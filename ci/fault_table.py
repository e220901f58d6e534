"""Prints the table in docs/faults.md: what the quick suite makes of each seeded fault, under its own check alone.

It needs `verify` on the PATH, and fails if a fault gets through.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def row(name: str, description: str, check: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = f"verify --device cpu --candidate fault:{name} --check {check} --fail-fast --json run.json"
        subprocess.run(command.split(), cwd=folder, stdout=subprocess.DEVNULL, check=False)
        trial = json.loads(Path(folder, "run.json").read_text())["trials"][-1]
    if not trial["divergences"]:
        sys.exit(f"fault:{name} gets through {check}")
    found = trial["divergences"][0]
    case = trial["case"].split("/")[0]
    return f"| `{name}` | {description} | {check} | `{case}` | {found['stage']} | {found['pattern']} |"


def main() -> None:
    listing = subprocess.run(["verify", "list", "candidates"], capture_output=True, text=True, check=True).stdout
    print("| Fault | What it does | Check | First case | Stage | Pattern |\n|---|---|---|---|---|---|")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print("\n".join(pool.map(lambda fault: row(*fault), re.findall(r"fault:(\w+) +(.*) \[(\w+)\]", listing))))


if __name__ == "__main__":
    main()
