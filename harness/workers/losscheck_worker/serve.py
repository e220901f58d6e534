"""Answers the harness: one line of JSON each way, with the arrays in shared memory."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import json
import os
import platform
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .adapter import Adapter, Call, OpSpec, Result
from .buffers import Array, carrier, place, poisoned_heap
from .failures import Failure, failure_of
from .own_code import OwnCode

Json = dict[str, Any]
LIBRARIES = (
    "numpy",
    "torch",
    "torchaudio",
    "triton",
    "k2",
    "fast_rnnt",
    "jax",
    "optax",
    "numba",
    "cupy",
    "nemo",
    "transformers",
    "keras",
    "speechbrain",
)
# These switch on an interpreter that stands in for a GPU, and that keeps its state in globals.
INTERPRETER_SWITCHES = ("TRITON_INTERPRET", "NUMBA_ENABLE_CUDASIM")
DTYPES = ("float16", "float32", "float64", "int32", "int64")


def transfer(move: Any, memory: int, array: Array, offset: int) -> None:
    """`move` is os.preadv or os.pwritev, which stop at 2 GiB."""
    rest = array.reshape(-1).view(np.uint8)
    while rest.size:
        count = move(memory, [rest], offset)
        rest, offset = rest[count:], offset + count


def read_call(memory: int, problem: Json, conditions: Json) -> Call:
    inputs = {}
    for name, described in problem["arrays"].items():
        array = np.empty(described["shape"], carrier(described["dtype"]))
        transfer(os.preadv, memory, array, described["offset"])
        inputs[name] = place(array, described["dtype"], described["placing"])
    settings = {name: value for name, value in conditions.items() if name not in ("schedule", "contract")}
    settings["forms"] = conditions["contract"]["takes"].split(",")
    fields = {name: problem[name] for name in ("op", "dtype", "blank", "options", "pipeline_width", "arguments")}
    return Call(spec=OpSpec(**problem["spec"]), inputs=inputs, **fields, **settings)


def storable(name: str, array: Array) -> Array:
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} has dtype {array.dtype}; expected numbers")
    widest = "float64" if array.dtype.kind == "f" else "int64"
    dtype = array.dtype.name if array.dtype.name in DTYPES else widest
    return np.array(array, dtype, order="C")


def attempt(adapter: Adapter, own: OwnCode, call: Call) -> Result | Failure:
    try:
        result = adapter.run(call)
        # Copied at once: a function may return views of memory that its next call reuses.
        result.outputs = {
            name: array if name in result.bfloat16 else storable(name, array) for name, array in result.outputs.items()
        }
    except (Exception, SystemExit) as error:
        return failure_of(error, adapter, own, call.layout)
    return result


def attempt_together(adapter: Adapter, own: OwnCode, calls: list[Call]) -> list[Result | Failure]:
    ready = threading.Barrier(len(calls))

    def work(call: Call) -> Result | Failure:
        ready.wait()
        return attempt(adapter, own, call)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # So that even short pure-Python calls interleave.
    try:
        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(work, calls))
    finally:
        sys.setswitchinterval(interval)


def measure(adapter: Adapter, call: Call, seconds: float) -> Json:
    try:
        timer = adapter.timer(call)
    except NotImplementedError as error:
        return {"seconds": [], "peak_bytes": 0, "note": str(error)}

    def repeat(budget: float, fewest: int) -> list[float]:
        times: list[float] = []
        while len(times) < fewest or (sum(times) < budget and len(times) < 500):
            times.append(timer.once())
        return times

    repeat(seconds / 5, 1)
    return {"seconds": repeat(seconds, 3), "peak_bytes": timer.peak_bytes, "note": ""}


def answer(adapter: Adapter, own: OwnCode, memory: int, request: Json) -> Json:
    calls = [read_call(memory, problem, request["conditions"]) for problem in request["problems"]]
    if request["timing_seconds"] > 0:
        return {"timing": measure(adapter, calls[0], request["timing_seconds"])}
    with poisoned_heap(calls[0].poison):
        attempts = [attempt(adapter, own, calls[0])] if len(calls) == 1 else attempt_together(adapter, own, calls)
    outcomes, offset = [], 0
    for result in attempts:
        outcome: Json = {"kind": "computed", "message": "", "exception": "", "damage": [], "route": "", "arrays": {}}
        outcomes.append(outcome)
        if isinstance(result, Failure):
            outcome.update(kind=result.kind, message=result.message, exception=result.exception, grounds=result.grounds)
            continue
        outcome.update(damage=result.damage, route=result.route)
        for name, array in result.outputs.items():
            dtype = "bfloat16" if name in result.bfloat16 else array.dtype.name
            outcome["arrays"][name] = {"dtype": dtype, "shape": array.shape, "offset": offset}
            transfer(os.pwritev, memory, array, offset)
            offset += array.nbytes
    return {"outcomes": outcomes, "spoiled": any(isinstance(one, Failure) and one.spoils_process for one in attempts)}


def serve(adapter: Adapter, own: OwnCode, name: str, link: socket.socket, memory: int) -> None:
    """Returns when the harness closes the link."""
    libraries = {
        library: str(getattr(sys.modules[library], "__version__", ""))
        for library in LIBRARIES
        if library in sys.modules
    }
    entries = adapter.describe()
    if any(os.environ.get(switch) == "1" for switch in INTERPRETER_SWITCHES):
        for entry in entries:
            entry["contract"]["assume"] += ",single_thread"
    version = {"library_version": adapter.version} if adapter.version else {}
    greeting = {
        "name": name,
        "device": adapter.device,
        "entries": entries,
        "files": own.loaded_files(),
        "libraries": libraries,
        "environment": {**libraries, **version, "python": platform.python_version(), **adapter.environment},
    }
    libc = ctypes.CDLL(None)
    with link.makefile("rb") as requests, contextlib.suppress(ConnectionError):
        for reply in itertools.chain([greeting], (answer(adapter, own, memory, json.loads(line)) for line in requests)):
            sys.stdout.flush()
            libc.fflush(None)
            link.sendall(json.dumps(reply, ensure_ascii=False).encode(errors="replace") + b"\n")
