"""Fails if a folder includes a header against the arrows of docs/architecture.md. Tests may include anything."""

import re
import subprocess
import sys
from pathlib import Path

# What each folder may include, beside itself and whatever those may. A folder that is not listed belongs to its parent.
USES = {
    "cases": [],
    "cases/files": ["cases"],
    "cases/generate": ["cases/files"],
    "reference": ["cases"],
    "kernels": [],
    "binding": ["cases", "kernels"],
    "reports": ["cases/files"],
    "harness/judging": ["cases/generate", "reference", "reports"],
    "harness/candidates": ["harness/judging", "binding"],
    "harness/workers": ["harness/candidates"],
    "harness/specimens": ["harness/candidates"],
    "harness/checks": ["harness/candidates"],
    "harness/diagnosis": ["harness/checks"],
    "harness/running": ["harness/diagnosis", "harness/specimens", "harness/workers"],
    "harness/commands": ["harness/running"],
    "python": ["cases/files", "reference", "binding"],
}


def folder_of(path: str) -> str | None:
    return next((str(parent) for parent in Path(path).parents if str(parent) in USES), None)


def allowed(folder: str) -> set[str]:
    return {folder}.union(*(allowed(used) for used in USES[folder]))


def complaints(path: str, source: str) -> list[str]:
    folder = folder_of(path)
    if folder is None or "tests" in Path(path).parts:
        return []
    return [
        f"{path}: {folder} may not include {header}"
        for header in re.findall(r'^#include "(.*)"', source, re.MULTILINE)
        if folder_of(header) not in {None, *allowed(folder)}
    ]


def main() -> None:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.cpp", "*.h", "*.cu", "*.cuh"]
    paths = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    found = [line for path in paths for line in complaints(path, Path(path).read_text())]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
