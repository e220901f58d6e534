"""Builds one `verify` that holds many mutants, from a copy of the kernels and the objects of the ordinary build."""

import hashlib
import json
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .operators import Mutant, find_mutants, with_switches

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
FOLDER = BUILD / "mutants"
PROGRAM = FOLDER / "verify"
SWITCH = Path(__file__).resolve().with_name("switch.h")
# api/ is left out: it refuses arguments that `verify` never gives, and the unit tests cover it.
MUTATED_FOLDERS = ("device", "lattices", "ops")


def mutated_files() -> list[str]:
    """Relative to kernels/. The emulator compiles no .cuh file."""
    paths = [path for folder in MUTATED_FOLDERS for path in (ROOT / "kernels" / folder).iterdir()]
    return sorted(str(path.relative_to(ROOT / "kernels")) for path in paths if path.suffix in (".h", ".cu"))


def source_of(file: str) -> str:
    return (ROOT / "kernels" / file).read_text()


def all_mutants() -> list[Mutant]:
    return [mutant for file in mutated_files() for mutant in find_mutants(file, source_of(file))]


def write_copy(mutants: list[Mutant]) -> None:
    shutil.rmtree(FOLDER / "kernels", ignore_errors=True)
    for file in mutated_files():
        own = {number: mutant for number, mutant in enumerate(mutants) if mutant.file == file}
        copy = FOLDER / "kernels" / file
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(with_switches(source_of(file), own))


def compile_copy(command: list[str], source: Path, count: int) -> Path:
    """Uses the flags of `command`, which compiles `source` for the emulator."""
    copy = FOLDER / source.relative_to(ROOT)
    output = FOLDER / f"{source.stem}.o"
    flags = [f"-I{FOLDER}", *command[1 : command.index("-o")], "-w"]
    switches = [f"-DLOSSCHECK_MUTANT_COUNT={count}", "-include", str(SWITCH)]
    subprocess.run([command[0], *flags, *switches, "-c", copy if copy.exists() else source, "-o", output], check=True)
    return output


def link(objects: list[Path]) -> None:
    """Repeats the ordinary link with these objects first, so that the linker takes none of the library's kernels."""
    commands = subprocess.check_output(["ninja", "-C", BUILD, "-t", "commands", "bin/verify"], text=True)
    ordinary = next(part for part in commands.splitlines()[-1].split("&&") if " -o " in part)
    words = shlex.split(ordinary)
    at = words.index("-o")
    subprocess.run([*words[:at], *objects, "-o", PROGRAM, *words[at + 2 :]], cwd=BUILD, check=True)


def build_original(jobs: int) -> str:
    """Returns a hash of the ordinary program, which has the kernels, the emulator, the checks and the cases in it."""
    subprocess.run(["ninja", "--quiet", "-j", str(jobs), "-C", BUILD, "verify"], check=True)
    return hashlib.sha256((BUILD / "bin/verify").read_bytes()).hexdigest()


def build(mutants: list[Mutant], jobs: int) -> None:
    """A mutant's place in the list is the number of its switch."""
    write_copy(mutants)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    emulated = [entry for entry in entries if "emulated_kernels" in entry["command"] and entry["file"].endswith(".cu")]
    with ThreadPoolExecutor(jobs) as pool:
        compiling = [
            pool.submit(compile_copy, shlex.split(entry["command"]), Path(entry["file"]), len(mutants))
            for entry in emulated
        ]
    link([future.result() for future in compiling])
