"""From a candidate's SPEC to a running worker."""

from __future__ import annotations

import ctypes
import faulthandler
import importlib.util
import json
import os
import resource
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from .adapter import Adapter

SOCKET, MEMORY = 3, 4
PR_SET_PDEATHSIG = 1
PACKAGES = {"jax": "optax", "k2": "fast_rnnt", "losscheck": "PATH_TO_THE_LOSSCHECK_CHECKOUT"}


class BadInputError(Exception):
    """The SPEC names no usable function."""


def load_function(spec: str) -> Callable[..., Any]:
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py"):
        raise BadInputError(f"--candidate {spec}: expected FILE.py:FUNCTION")
    path = Path(file)
    if not path.is_file():
        raise BadInputError(f"{file}: no such file")
    module_name = path.stem if path.stem not in sys.modules else f"losscheck_candidate_{path.stem}"
    found = importlib.util.spec_from_file_location(module_name, path)
    assert found is not None and found.loader is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(found)
    sys.path.insert(0, str(path.resolve().parent))
    try:
        found.loader.exec_module(module)
    except SyntaxError as error:
        raise BadInputError(f"{file}: line {error.lineno}: {error.msg}") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module_name]
        raise BadInputError(f"{file} has no function '{name}'; it defines: {', '.join(known) or 'nothing'}")
    return function


def make_adapter(spec: str, device: str) -> Adapter:
    if spec == "optax":
        from .optax_adapter import OptaxAdapter

        return OptaxAdapter(device)
    if spec.startswith("torch:"):
        from .torch_adapter import AutogradFunction

        return AutogradFunction(load_function(spec.removeprefix("torch:")), device)
    if ".py" not in spec:
        from .torch_libraries import LIBRARIES

        return LIBRARIES[spec](device)
    from .adapter import NumpyFunction

    return NumpyFunction(load_function(spec))


def main(spec: str, device: str) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    for descriptor in (SOCKET, MEMORY):
        os.set_inheritable(descriptor, False)
    link = socket.socket(fileno=SOCKET)
    try:
        from .serve import serve

        adapter = make_adapter(spec, device)
    except BadInputError as error:
        refusal = {"bad_input": str(error)}
    except ModuleNotFoundError as error:
        name = (error.name or "").partition(".")[0]
        install = f"{sys.executable} -m pip install {PACKAGES.get(name, name)}"
        refusal = {
            "cannot_test": f"{spec} needs {name}. Choose another interpreter with --python, or run:\n  {install}"
        }
    except Exception:
        refusal = {"cannot_test": f"{spec} cannot be loaded:\n{traceback.format_exc(-3)}"}
    else:
        serve(adapter, spec, link, MEMORY)
        return
    link.sendall(json.dumps(refusal).encode() + b"\n")
