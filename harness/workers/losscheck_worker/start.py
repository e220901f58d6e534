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

from .own_code import OwnCode, SourceLoader

if TYPE_CHECKING:
    from collections.abc import Callable

    from .adapter import Adapter

SOCKET, MEMORY, PACKAGE = 3, 4, 6
PR_SET_PDEATHSIG = 1
PACKAGES = {"jax": "optax", "k2": "fast_rnnt", "losscheck": "PATH_TO_THE_LOSSCHECK_CHECKOUT"}


class BadInputError(Exception):
    """The SPEC names no usable function."""


def show_only(device: str) -> None:
    """A NumPy function is told of no device, so any GPU library inside it must find this card as its first."""
    kind, _, index = device.partition(":")
    if kind == "cuda":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = index if visible is None else visible.split(",")[int(index)]


def load_function(file: str, name: str) -> Callable[..., Any]:
    path = Path(file)
    if not path.is_file():
        raise BadInputError(f"{file}: no such file")
    module_name = path.stem if path.stem not in sys.modules else f"losscheck_candidate_{path.stem}"
    source = str(path.resolve())
    found = importlib.util.spec_from_file_location(module_name, source, loader=SourceLoader(module_name, source))
    assert found is not None and found.loader is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(found)
    sys.path.insert(0, str(path.resolve().parent))
    found.loader.exec_module(module)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module_name]
        raise BadInputError(f"{file} has no function '{name}'; it defines: {', '.join(known) or 'nothing'}")
    return function


def make_adapter(kind: str, spec: str, file: str, function: str, device: str) -> Adapter:
    if kind == "numpy_function":
        from .adapter import NumpyFunction

        show_only(device)
        return NumpyFunction(load_function(file, function))
    if kind == "torch_function":
        from .torch_adapter import AutogradFunction

        return AutogradFunction(load_function(file, function), device)
    if spec == "optax":
        from .optax_adapter import OptaxAdapter

        return OptaxAdapter(device)
    from .torch_libraries import LIBRARIES

    return LIBRARIES[spec](device)


def main() -> None:
    """The arguments are the SPEC, as the harness has parsed it, and the device."""
    kind, spec, file, function, device = sys.argv[1:]
    del sys.argv[1:]
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    for descriptor in (SOCKET, MEMORY, PACKAGE):
        os.set_inheritable(descriptor, False)
    link = socket.socket(fileno=SOCKET)
    own = OwnCode(Path(file) if file else None)
    own.bypass_bytecode_cache()
    try:
        from .serve import serve

        adapter = make_adapter(kind, spec, file, function, device)
    except BadInputError as error:
        refusal = {"bad_input": str(error)}
    except ModuleNotFoundError as error:
        name = (error.name or "").partition(".")[0]
        install = f"{sys.executable} -m pip install {PACKAGES.get(name, name)}"
        refusal = {
            "cannot_test": f"{spec} needs {name}. Choose another interpreter with --python, or run:\n  {install}"
        }
    except SyntaxError as error:
        refusal = {"cannot_test": f"{error.filename}: line {error.lineno}: {error.msg}"}
    except (Exception, SystemExit):
        refusal = {"cannot_test": f"{spec} cannot be loaded:\n{traceback.format_exc(-3)}"}
    else:
        serve(adapter, own, spec, link, MEMORY)
        return
    link.sendall(json.dumps(refusal).encode() + b"\n")
