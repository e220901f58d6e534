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
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .adapter import Adapter, Call, Result
from .buffers import Array, carrier, place, poisoned_heap

Json = dict[str, Any]
LIBRARIES = ("numpy", "torch", "torchaudio", "triton", "k2", "fast_rnnt", "jax", "optax", "numba", "cupy")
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
        inputs[name] = place(array, described["dtype"], conditions["layout"], conditions["poison"])
    settings = {name: value for name, value in conditions.items() if name != "schedule"}
    return Call(problem["op"], problem["blank"], problem["options"], inputs, problem["pipeline_width"], **settings)


def storable(name: str, array: Array) -> Array:
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} has dtype {array.dtype}; expected numbers")
    dtype = array.dtype.name if array.dtype.name in DTYPES else "float64" if array.dtype.kind == "f" else "int64"
    return np.array(array, dtype, order="C")


def attempt(adapter: Adapter, call: Call) -> tuple[str, str, Result]:
    try:
        result = adapter.run(call)
        # Copied at once: a function may return views of memory that its next call reuses.
        result.outputs = {
            name: array if name in result.bfloat16 else storable(name, array) for name, array in result.outputs.items()
        }
    except NotImplementedError as error:
        return "unsupported", str(error).partition("\n")[0][:100] or call.op, Result({})
    except (Exception, SystemExit) as error:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if "losscheck_worker" not in frame.filename
        ]
        stack = "".join(traceback.format_list(frames))
        message = f"{type(error).__name__}: {error}\nTraceback (most recent call last):\n{stack}"
        out_of_memory = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        survived = not isinstance(error, SystemExit) and adapter.is_usable()
        return "out_of_memory" if out_of_memory else "error" if survived else "crash", message.rstrip(), Result({})
    return "computed", "", result


def attempt_together(adapter: Adapter, calls: list[Call]) -> list[tuple[str, str, Result]]:
    ready = threading.Barrier(len(calls))

    def work(call: Call) -> tuple[str, str, Result]:
        ready.wait()
        return attempt(adapter, call)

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


def answer(adapter: Adapter, memory: int, request: Json) -> Json:
    calls = [read_call(memory, problem, request["conditions"]) for problem in request["problems"]]
    if request["timing_seconds"] > 0:
        return {"timing": measure(adapter, calls[0], request["timing_seconds"])}
    with poisoned_heap(calls[0].poison):
        attempts = [attempt(adapter, calls[0])] if len(calls) == 1 else attempt_together(adapter, calls)
    outcomes, offset = [], 0
    for kind, message, result in attempts:
        arrays = {}
        for name, array in result.outputs.items():
            arrays[name] = {
                "dtype": "bfloat16" if name in result.bfloat16 else array.dtype.name,
                "shape": array.shape,
                "offset": offset,
            }
            transfer(os.pwritev, memory, array, offset)
            offset += array.nbytes
        outcomes.append(
            {
                "kind": kind,
                "message": message,
                "damage": "; ".join(result.damage),
                "route": result.route,
                "arrays": arrays,
            }
        )
    return {"outcomes": outcomes}


def serve(adapter: Adapter, name: str, link: socket.socket, memory: int) -> None:
    """Returns when the harness closes the link."""
    environment = {
        library: str(getattr(sys.modules[library], "__version__", ""))
        for library in LIBRARIES
        if library in sys.modules
    }
    environment.update(python=platform.python_version(), **adapter.environment)
    greeting = {
        "name": name,
        "device": adapter.device,
        "ours": adapter.ours,
        "built_in": adapter.ours,
        "environment": environment,
    }
    libc = ctypes.CDLL(None)
    with link.makefile("rb") as requests, contextlib.suppress(ConnectionError):
        for reply in itertools.chain([greeting], (answer(adapter, memory, json.loads(line)) for line in requests)):
            sys.stdout.flush()
            libc.fflush(None)
            link.sendall(json.dumps(reply, ensure_ascii=False).encode(errors="replace") + b"\n")
