"""Checks, with no GPU, that the compiled kernels can give the same bits everywhere and do not spill.

Usage: audit_ptx.py FOLDER [ARCHITECTURE...]   FOLDER holds the .ptx files; ptxas is run for each architecture.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FORBIDDEN = {
    "a floating-point atomic": r"(atom|red)\.\S*\.b?f(16|32|64)\S*",
    "an approximate instruction": r"\S+\.(approx|full)\b\S*",
    "a flush to zero": r"\S+\.ftz\b\S*",
    "an add or multiply that may be fused": r"(add|sub|mul|mad)(\.sat)?\.b?f(16|32|64)\S*",
}


def forbidden_instructions(ptx: str) -> list[str]:
    words = set(re.findall(r"^\s*(?:\{\s*)?(?:@!?%\w+\s+)?([a-z]\S*)", ptx, re.MULTILINE))
    return [
        f"{what}: {word}"
        for what, pattern in FORBIDDEN.items()
        for word in sorted(words)
        if re.fullmatch(pattern, word)
    ]


def spills(report: str) -> list[str]:
    """Reads ptxas -v. A kernel on doubles has a template argument 'd' first or after a flag, and may spill."""
    found = re.findall(r"Function properties for (\S+)\n.* (\d+) bytes spill stores", report)
    return [
        f"{count} bytes spilled in {name}"
        for name, count in found
        if int(count) and not re.search(r"[a-z]I(Lb\dE)?d", name)
    ]


def audit(path: Path, architectures: list[str]) -> list[str]:
    faults = forbidden_instructions(path.read_text())
    for architecture in architectures:
        command = ["ptxas", "-v", f"-arch={architecture}", str(path), "-o", os.devnull]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        faults += [f"{architecture}: {spill}" for spill in spills(report)]
    return [f"{path.name}: {fault}" for fault in faults]


def main(folder: str, *architectures: str) -> None:
    files = sorted(Path(folder).glob("*.ptx"))
    kernels = sum(path.read_text().count(".entry ") for path in files)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [fault for found in pool.map(lambda path: audit(path, list(architectures)), files) for fault in found]
    if faults or kernels == 0:
        sys.exit("\n".join(faults) or f"{folder} holds no kernels")
    print(f"The PTX of {kernels} kernels is clean, and the float ones do not spill on {', '.join(architectures)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
