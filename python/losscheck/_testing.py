"""Runs the harness on a function of this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

VERIFY = Path(__file__).parent / "bin" / "verify"


def _source_file(function: Callable[..., Any]) -> str:
    """The file of the user's own code, behind any decorator, partial application or callable object."""
    import functools
    import inspect

    inner = inspect.unwrap(function)
    if isinstance(inner, functools.partial):
        return _source_file(inner.func)
    method = inner if hasattr(inner, "__code__") else getattr(inner, "forward", type(inner).__call__)
    return str(getattr(getattr(method, "__code__", None), "co_filename", "?"))


def assert_correct(
    function: Callable[..., Any],
    *,
    cases: str | Sequence[str] = (),
    inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    dtypes: str | Sequence[str] = (),
    checks: str | Sequence[str] = (),
    autograd: bool = False,
    device: str = "auto",
    out: str | os.PathLike[str] = "divergences",
    baseline: str | os.PathLike[str] | None = None,
    flags: Sequence[str] = (),
) -> None:
    """Raises AssertionError, with the harness's findings, unless `function` passes.

    The function is one that `verify --candidate file.py:function` would take or, with `autograd`, one from PyTorch
    tensors to the loss. By default it gets the quick suite. `flags` are passed on to `verify`. It runs in this process,
    so it may be a closure, but a crash or a hang is not contained. It fails wherever `verify` would not exit 0.
    On a pass it prints the summary, and a parameter that was never filled gets a warning.
    """
    import socket
    import subprocess
    import tempfile
    import warnings

    from losscheck_worker.adapter import Adapter, NumpyFunction
    from losscheck_worker.own_code import OwnCode
    from losscheck_worker.serve import serve

    adapter: Adapter = NumpyFunction(function)
    if autograd:
        import torch

        from losscheck_worker.torch_adapter import AutogradFunction

        on_gpu = device.startswith("cuda") or (device == "auto" and torch.cuda.is_available())
        adapter = AutogradFunction(function, (device if ":" in device else "cuda:0") if on_gpu else "cpu")

    command = [os.fspath(VERIFY), "--device", "cpu", "--out", os.fspath(out), *flags]
    for flag, values in {"--case": cases, "--input": inputs, "--dtype": dtypes, "--check": checks}.items():
        command += [
            f"{flag}={os.fspath(value)}" for value in ([values] if isinstance(values, (str, os.PathLike)) else values)
        ]
    if baseline is not None:
        command += ["--baseline", os.fspath(baseline)]
    file = _source_file(function)
    name = f"{'torch:' if autograd else ''}{file}:{getattr(function, '__name__', 'function')}"

    near, far = socket.socketpair()
    with (
        near,
        far,
        open(os.memfd_create("losscheck-arrays"), "rb") as memory,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        descriptors = (far.fileno(), memory.fileno())
        command += ["--candidate", "connection:{},{}".format(*descriptors)]
        with subprocess.Popen(command, pass_fds=descriptors, stdout=log, stderr=log) as harness:
            far.close()
            try:
                serve(adapter, OwnCode(Path(file)), name, near, memory.fileno())
            except BaseException:
                harness.terminate()
                raise
        log.seek(0)
        output = log.read().strip()
    if harness.returncode == 2:
        raise ValueError(output)
    summary = output.partition("\n\n")[2] or output
    if harness.returncode != 0:
        raise AssertionError(summary)
    print(summary)
    for line in summary.splitlines():
        if line.startswith(f"{name}: "):  # A notice about the function itself.
            warnings.warn(line, stacklevel=2)
