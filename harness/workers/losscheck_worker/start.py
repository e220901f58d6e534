"""From a candidate's SPEC to a running worker."""

from __future__ import annotations

import ctypes
import faulthandler
import json
import os
import resource
import signal
import socket
import sys
import traceback
from typing import TYPE_CHECKING

from .function import BadInputError
from .loading import load_function
from .own_code import OwnCode

if TYPE_CHECKING:
    from .adapter import Adapter

SOCKET, MEMORY, PACKAGE = 3, 4, 6
PR_SET_PDEATHSIG = 1
PACKAGES = {"k2": "fast_rnnt", "nemo": "'nemo_toolkit[asr]'", "losscheck": "PATH_TO_THE_LOSSCHECK_CHECKOUT"}


def show_only(device: str) -> None:
    """A NumPy function is told of no device, so any GPU library inside it must find this card as its first."""
    kind, _, index = device.partition(":")
    if kind == "cuda":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        os.environ["CUDA_VISIBLE_DEVICES"] = index if visible is None else visible.split(",")[int(index)]


def function_adapter(kind: str, file: str, module: str, name: str, device: str) -> tuple[Adapter, OwnCode]:
    if kind == "torch_function":
        from .torch_adapter import AutogradFunction

        function, own = load_function(file, module, name)
        return AutogradFunction([function], device), own
    if kind == "jax_function":
        from .jax_adapter import JaxFunction, choose_device

        choose_device(device)  # Before the user's module makes an array.
        function, own = load_function(file, module, name)
        return JaxFunction(function, device), own
    from .adapter import NumpyFunction

    show_only(device)
    function, own = load_function(file, module, name)
    return NumpyFunction(function), own


def library_adapter(name: str, device: str) -> Adapter:
    if name in ("optax", "keras"):
        from .jax_libraries import JAX_LIBRARIES

        return JAX_LIBRARIES[name](device)
    from .torch_libraries import LIBRARIES

    return LIBRARIES[name](device)


def main() -> None:
    """The arguments are the SPEC, as the harness has parsed it, and the device."""
    kind, spec, file, module, function, device = sys.argv[1:]
    del sys.argv[1:]
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    for descriptor in (SOCKET, MEMORY, PACKAGE):
        os.set_inheritable(descriptor, False)
    link = socket.socket(fileno=SOCKET)
    if device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    try:
        from .serve import serve

        if kind == "library":
            adapter, own = library_adapter(spec, device), OwnCode(None)
        else:
            adapter, own = function_adapter(kind, file, module, function, device)
    except BadInputError as error:
        refusal = {"bad_input": str(error)}
    except ModuleNotFoundError as error:
        name = (error.name or "").partition(".")[0]
        install = f"{sys.executable} -m pip install {PACKAGES.get(name, name)}"
        advice = f"Choose another interpreter with --python, or run:\n  {install}"
        refusal = {"cannot_test": f"{spec} needs {name}, which is not installed. {advice}"}
    except SyntaxError as error:
        refusal = {"cannot_test": f"{error.filename}: line {error.lineno}: {error.msg}"}
    except (Exception, SystemExit):
        refusal = {"cannot_test": f"{spec} cannot be loaded:\n{traceback.format_exc(-3)}"}
    else:
        serve(adapter, own, spec, link, MEMORY)
        return
    link.sendall(json.dumps(refusal).encode() + b"\n")
