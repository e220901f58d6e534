"""Runs the quick suite on a seeded sample of mutants of the kernels, on the emulator, and lists the survivors.

It fails if a survivor is not in survivors.toml, or if a mutant that is listed there was caught.
"""

import argparse
import hashlib
import math
import os
import sys
import time
import tomllib
from pathlib import Path

from .operators import OPERATORS, Mutant
from .program import FOLDER, PROGRAM, all_mutants, build, build_original
from .progress import Progress, resume
from .suite import Result, try_mutant, watch_suite

SURVIVORS = Path(__file__).with_name("survivors.toml")
PROGRESS = FOLDER / "progress.json"
DEFAULT_COUNT = 220

# A mutant's fate is one of these, or the name of its table in the list of survivors.
CAUGHT = "caught"
NOT_RUN = "not run"
UNEXPLAINED = "unexplained"
WRONGLY_LISTED = "listed but caught"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m ci.mutants", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the sample (default: 0)")
    parser.add_argument("--count", type=int, default=DEFAULT_COUNT, help=f"its size (default: {DEFAULT_COUNT})")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no mutant after this many")
    parser.add_argument("--operator", choices=OPERATORS, help="only this operator's mutants")
    parser.add_argument("--match", default="", metavar="TEXT", help="only mutants with this in their name")
    parser.add_argument("--listed", action="store_true", help="run those in survivors.toml too, which is slow")
    parser.add_argument("--keep-caught", action="store_true", help="after a change, try only the survivors again")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="compilers at once")
    parser.add_argument("--list", action="store_true", help="print the sample, and run nothing")
    return parser.parse_args()


def sample_of(mutants: list[Mutant], arguments: argparse.Namespace) -> list[Mutant]:
    """In the order of a hash, so that an edit to the kernels leaves most of a sample as it was.

    The barriers come first: they are few, and only the emulator's schedules can show that one is missing.
    """
    wanted = [mutant for mutant in mutants if arguments.operator in (None, mutant.operator)]
    wanted = [mutant for mutant in wanted if arguments.match in mutant.name]
    wanted.sort(key=lambda mutant: hashlib.sha256(f"{arguments.seed} {mutant.name}".encode()).digest())
    wanted.sort(key=lambda mutant: mutant.operator != "barrier")
    return wanted[: arguments.count]


def listed_kinds() -> dict[str, str]:
    return {name: kind for kind, entries in tomllib.loads(SURVIVORS.read_text()).items() for name in entries}


def prepare(progress: Progress, pending: list[Mutant], jobs: int) -> None:
    """Builds in only these mutants, since each switch slows the kernels down."""
    if all(mutant.name in progress.switches for mutant in pending):
        return
    progress.switches = []
    progress.save(PROGRESS)
    print(f"Building {len(pending)} mutants into one program, and running it with none on.", flush=True)
    build(pending, jobs)
    progress.parts = watch_suite()
    progress.switches = [mutant.name for mutant in pending]
    progress.save(PROGRESS)


def try_each(progress: Progress, pending: list[Mutant], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for mutant in pending:
        if time.monotonic() > deadline:
            return
        result = try_mutant(progress.switches.index(mutant.name), progress.parts)
        print(f"{'caught' if result.caught else 'survived':10}{mutant.name}: {result.how}", flush=True)
        progress.results[mutant.name] = result
        progress.save(PROGRESS)


def fate_of(result: Result | None, listed_kind: str | None) -> str:
    if result is None:
        return listed_kind or NOT_RUN
    if result.caught:
        return WRONGLY_LISTED if listed_kind else CAUGHT
    return listed_kind or UNEXPLAINED


def report(sample: list[Mutant], progress: Progress) -> bool:
    """Returns whether the results agree with the list of survivors."""
    kinds = listed_kinds()
    fates: dict[str, list[Mutant]] = {}
    for mutant in sorted(sample, key=lambda mutant: (mutant.file, mutant.line)):
        fates.setdefault(fate_of(progress.results.get(mutant.name), kinds.get(mutant.name)), []).append(mutant)
    for fate in (UNEXPLAINED, WRONGLY_LISTED):
        for mutant in fates.get(fate, []):
            print(
                f"\n{fate}: {mutant.name}\n  kernels/{mutant.file}:{mutant.line}: {progress.results[mutant.name].how}"
            )
            if mutant.name in progress.switches:
                print(f"  LOSSCHECK_MUTANT={progress.switches.index(mutant.name)} {PROGRAM} --device cpu")
    counts = ", ".join(f"{len(members)} {fate}" for fate, members in sorted(fates.items()))
    print(f"\nOf {len(sample)} mutants, on the emulator: {counts}.")
    if NOT_RUN in fates:
        print("The same command goes on from here.")
    return UNEXPLAINED not in fates and WRONGLY_LISTED not in fates


def main() -> None:
    arguments = parse_arguments()
    sample = sample_of(all_mutants(), arguments)
    if not sample:
        sys.exit("No mutant is in this sample.")
    if arguments.list:
        print("\n".join(mutant.name for mutant in sample))
        return

    progress = resume(PROGRESS, build_original(arguments.jobs), arguments.keep_caught)
    settled = set(progress.results)
    if not arguments.listed:
        settled.update(listed_kinds())
    pending = [mutant for mutant in sample if mutant.name not in settled]
    prepare(progress, pending, arguments.jobs)
    try_each(progress, pending, arguments.seconds)
    sys.exit(0 if report(sample, progress) else 1)


if __name__ == "__main__":
    main()
