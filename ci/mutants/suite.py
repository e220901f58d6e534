"""Runs the quick suite on the program that holds the mutants."""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .program import PROGRAM

PASSED = 0
DIVERGED = 1
NOTHING_JUDGED = 125
# A mutant hangs if it takes this many times the processor time of the original, and this much more.
PATIENCE = 3
GRACE_SECONDS = 2
# For a deadlock, which takes no processor time.
MOST_WALL_SECONDS = 900


@dataclass(frozen=True)
class Part:
    """One op's problems in one case."""

    case: str
    op: str
    seconds: float
    changed_by: list[int]  # The mutants that change a value or drop a statement here. No other can be caught here.


@dataclass(frozen=True)
class Result:
    caught: bool
    how: str
    seconds: float


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_verify(options: list[str], variables: dict[str, str], folder: str, most_seconds: int) -> int:
    def set_limits() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (most_seconds, most_seconds + 1))

    command = [str(PROGRAM), "--device", "cpu", "--suite", "quick", "--fail-fast", "--json", "run.json", *options]
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **variables},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=set_limits,
            timeout=MOST_WALL_SECONDS,
            check=False,
        ).returncode
    except subprocess.TimeoutExpired:
        return -signal.SIGXCPU


def selecting(case: str, ops: list[str]) -> list[str]:
    return ["--case", case, "--op", ",".join(ops)]


def quick_cases_and_ops() -> list[tuple[str, str]]:
    """From a run of the reference, which takes little time."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--candidate", "reference", "--check", "accuracy", "--seed", "0", "--dtype", "float64"]
        if run_verify(options, {}, folder, MOST_WALL_SECONDS) != PASSED:
            sys.exit("The reference does not pass the quick suite.")
        trials = json.loads(Path(folder, "run.json").read_text())["trials"]
    return list(dict.fromkeys((trial["case"].split("/")[0], trial["op"]) for trial in trials))


def watch(case: str, op: str) -> Part:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        start = processor_seconds()
        status = run_verify(selecting(case, [op]), {"LOSSCHECK_MUTANT_LOG": str(log)}, folder, MOST_WALL_SECONDS)
        if status not in (PASSED, NOTHING_JUDGED):
            sys.exit(f"With no mutant on, --case {case} --op {op} ends with status {status}.")
        return Part(case, op, processor_seconds() - start, sorted(set(map(int, log.read_text().split()))))


def watch_suite() -> list[Part]:
    """Runs the suite with no mutant on, part by part."""
    return [watch(case, op) for case, op in quick_cases_and_ops()]


def first_finding(folder: str) -> str:
    trial = json.loads(Path(folder, "run.json").read_text())["trials"][-1]
    return f"{trial['divergences'][0]['check']} on {trial['case']}"


def catch(number: int, parts: list[Part]) -> str:
    """How these parts of one case catch the mutant; empty if they do not."""
    most_seconds = round(PATIENCE * sum(part.seconds for part in parts) + GRACE_SECONDS)
    options = selecting(parts[0].case, [part.op for part in parts])
    with tempfile.TemporaryDirectory() as folder:
        status = run_verify(options, {"LOSSCHECK_MUTANT": str(number)}, folder, most_seconds)
        if status == DIVERGED:
            return first_finding(folder)
    if status in (PASSED, NOTHING_JUDGED):
        return ""
    if status > 0:
        return f"exit status {status} on {parts[0].case}"
    return f"{'a hang' if status == -signal.SIGXCPU else 'a crash'} on {parts[0].case}"


def try_mutant(number: int, parts: list[Part]) -> Result:
    """Runs the parts that the mutant changes, a case at a time and the cheapest first, so that a hang costs little."""
    cases: dict[str, list[Part]] = {}
    for part in parts:
        if number in part.changed_by:
            cases.setdefault(part.case, []).append(part)
    start = processor_seconds()
    for changed in sorted(cases.values(), key=lambda own: max(part.seconds for part in own)):
        if how := catch(number, changed):
            return Result(caught=True, how=how, seconds=processor_seconds() - start)
    how = "no check sees its change" if cases else "it changes nothing in the suite"
    return Result(caught=False, how=how, seconds=processor_seconds() - start)
