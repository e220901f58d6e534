"""Runs the harness on a function of this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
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


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, (list, tuple, set)) else [values]


def _dtype_name(dtype: Any) -> str:
    """From a name, or a dtype of NumPy, PyTorch or JAX."""
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]


def _adapter_for(function: Callable[..., Any], autograd: bool, on_jax: bool, device: str) -> tuple[str, Any]:
    """The prefix that its SPEC would have, and the adapter."""
    card = device if ":" in device else "cuda:0"
    if on_jax:
        import jax

        from losscheck_worker.jax_adapter import JaxFunction

        on_gpu = device.startswith("cuda") or (device == "auto" and jax.default_backend() == "gpu")
        return "jax:", JaxFunction(function, card if on_gpu else "cpu")
    if autograd:
        import torch

        from losscheck_worker.torch_adapter import AutogradFunction

        on_gpu = device.startswith("cuda") or (device == "auto" and torch.cuda.is_available())
        return "torch:", AutogradFunction([function], card if on_gpu else "cpu")
    from losscheck_worker.adapter import NumpyFunction

    return "", NumpyFunction(function)


def assert_correct(
    function: Callable[..., Any],
    *,
    cases: str | Sequence[str] = (),
    inputs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    dtypes: Any = (),
    checks: str | Sequence[str] = (),
    skip_checks: str | Sequence[str] = (),
    op: str | Sequence[str] = (),
    takes: str | Sequence[str] = (),
    assume: str | Sequence[str] = (),
    args: Mapping[str, Any] | None = None,
    autograd: bool = False,
    jax: bool = False,
    device: str = "auto",
    out: str | os.PathLike[str] = "divergences",
    baseline: str | os.PathLike[str] | None = None,
    flags: Sequence[str] = (),
) -> None:
    """Raises AssertionError, with the harness's findings, unless `function` passes.

    The function is one that `verify --candidate file.py:function` would take or, with `autograd` or `jax`, one from
    those arrays to the loss. `op`, `takes`, `assume` and `args` are its contract. By default it gets the quick
    suite. `flags` are passed on to `verify`. It runs in this process, so it may be a closure, but a crash or a hang is
    not contained. It fails wherever `verify` would not exit 0. On a pass it prints the summary, and a parameter that
    was never filled gets a warning.
    """
    import socket
    import subprocess
    import tempfile
    import warnings

    from losscheck_worker.own_code import OwnCode
    from losscheck_worker.serve import serve

    prefix, adapter = _adapter_for(function, autograd, jax, device)
    lists = {
        "--case": _listed(cases),
        "--input": [os.fspath(path) for path in _listed(inputs)],
        "--dtype": [_dtype_name(dtype) for dtype in _listed(dtypes)],
        "--check": _listed(checks),
        "--skip-check": _listed(skip_checks),
        "--op": _listed(op),
        "--takes": _listed(takes),
        "--assume": _listed(assume),
        "--arg": [f"{name}={value}" for name, value in (args or {}).items()],
    }
    command = [os.fspath(VERIFY), "--device", "cpu", "--out", os.fspath(out), *flags]
    command += [f"{flag}={value}" for flag, values in lists.items() for value in values]
    if baseline is not None:
        command += ["--baseline", os.fspath(baseline)]
    file = _source_file(function)
    name = f"{prefix}{file}:{getattr(function, '__name__', type(function).__name__)}"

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
    has_table = "of budget" in output.partition("\n")[0]
    summary = output.partition("\n\n")[2] if has_table else output
    if harness.returncode != 0:
        raise AssertionError(summary)
    print(summary)
    for line in summary.splitlines():
        if line.startswith(f"{name}: "):  # A notice about the function itself.
            warnings.warn(line, stacklevel=2)
