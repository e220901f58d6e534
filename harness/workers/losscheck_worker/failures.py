"""What an exception from a candidate means."""

from __future__ import annotations

import ast
import dis
import linecache
import re
import traceback
import types
from dataclasses import dataclass

from .adapter import Adapter, NoBackwardError
from .own_code import OwnCode

LONGEST_REASON = 100
# How PyTorch, Triton, Numba, CuPy and the CUDA runtime say that the machine has no GPU. None has a type for it.
# With each goes what can be done about it.
USE_TRITONS_SIMULATOR = "set TRITON_INTERPRET=1 to run Triton on the CPU"
USE_NUMBAS_SIMULATOR = "set NUMBA_ENABLE_CUDASIM=1 to run Numba's kernels on the CPU"
WORDS_FOR_NO_GPU = {
    "Found no NVIDIA driver": "",
    "No CUDA GPUs are available": "",
    "not compiled with CUDA enabled": "",
    "CUDA driver version is insufficient": "",
    "no CUDA-capable device is detected": "",
    "0 active drivers": USE_TRITONS_SIMULATOR,
    "cannot be accessed from Triton (cpu tensor?)": USE_TRITONS_SIMULATOR,
    "CUDA driver library cannot be found": USE_NUMBAS_SIMULATOR,
    "Cannot determine Numba type of <class 'torch.Tensor'>": USE_NUMBAS_SIMULATOR,
}
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


@dataclass
class Failure:
    kind: str
    message: str
    exception: str = ""
    spoils_process: bool = False
    grounds: str = ""


def is_worker(filename: str) -> bool:
    return "losscheck_worker" in filename


def raising_frame(error: BaseException) -> types.TracebackType | None:
    """Where Python code raised it on purpose. A compiled library leaves no frame, so it is None for one of those."""
    last = error.__traceback__
    assert last is not None
    while last.tb_next is not None:
        last = last.tb_next
    return last if dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS" else None


def grounds_of(error: BaseException) -> str:
    """The source of the `assert` that failed, or of the last condition that led to the `raise`."""
    frame = raising_frame(error)
    if frame is None:
        return ""
    source = "".join(linecache.getlines(frame.tb_frame.f_code.co_filename))
    tests = [
        node.test
        for node in ast.walk(ast.parse(source))
        if isinstance(node, (ast.Assert, ast.If)) and node.lineno <= frame.tb_lineno <= (node.end_lineno or 0)
    ]
    return ast.unparse(tests[-1]) if tests else ""


def kind_of_refusal(error: NotImplementedError, own: OwnCode) -> str:
    frame = raising_frame(error)
    if frame is None:
        return "not_implemented"
    code = frame.tb_frame.f_code
    if is_worker(code.co_filename):
        return "unsupported"
    return "refused" if own.holds(code.co_filename) else "not_implemented"


def is_failure_to_load(error: BaseException) -> bool:
    """True if a module or a compiled library could not be loaded, whatever the exception that says so."""
    if isinstance(error, (ImportError, SyntaxError)):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if not is_worker(frame.f_code.co_filename)]
    for frame in frames:
        if frame.f_code.co_name == "<module>" and frame.f_code.co_filename == frame.f_globals.get("__file__"):
            return True
    if frames and frames[-1].f_globals.get("__name__") == "ctypes":
        return isinstance(error, (OSError, AttributeError))
    # PyTorch's load_library wraps what ctypes raises.
    return isinstance(error, OSError) and error.__cause__ is not None and is_failure_to_load(error.__cause__)


def kind_of(error: BaseException, adapter: Adapter, own: OwnCode) -> str:
    if isinstance(error, NotImplementedError):
        return kind_of_refusal(error, own)
    if is_failure_to_load(error):
        return "cannot_run"
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return "out_of_memory"
    return "crash" if isinstance(error, SystemExit) or not adapter.is_usable() else "error"


def failure_of(error: BaseException, adapter: Adapter, own: OwnCode, layout: str) -> Failure:
    is_from_backward = False
    if isinstance(error, NoBackwardError) and error.__cause__ is not None:
        is_from_backward = True
        error = error.__cause__
    text = COLOUR_CODE.sub("", str(error))
    for words, advice in WORDS_FOR_NO_GPU.items():
        if words in text and adapter.device == "cpu":
            return Failure("cannot_run", f"it needs a GPU ({words}){advice and '; '}{advice}")
    kind = kind_of(error, adapter, own)
    if is_from_backward and kind == "not_implemented":
        kind = "no_backward"
    if kind in ("unsupported", "refused"):
        return Failure(kind, str(error).partition("\n")[0][:LONGEST_REASON] or "it raised NotImplementedError")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_worker(frame.filename)]
    name = type(error).__name__
    message = f"{name}: {text}\nTraceback (most recent call last):\n{''.join(traceback.format_list(frames))}"
    # An error from CUDA may be sticky, and only an adapter with a device of its own can test that.
    is_from_cuda = adapter.device == "cpu" and "cuda" in f"{type(error).__module__} {name} {error}".lower()
    grounds = "" if layout == "dense" else grounds_of(error)
    return Failure(kind, message.rstrip(), name, spoils_process=kind == "error" and is_from_cuda, grounds=grounds)
