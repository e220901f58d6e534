"""Starts the worker from sources on the command line, so that the interpreter needs nothing of ours installed."""

import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Sequence

SOURCES = dict(part.split("\n", 1) for part in sys.argv[1].split("\f")[1:])


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "types.ModuleType | None" = None
    ) -> "importlib.machinery.ModuleSpec | None":
        return importlib.machinery.ModuleSpec(name, self, is_package="." not in name) if name in SOURCES else None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(SOURCES[module.__name__], f"<{module.__name__}>", "exec"), module.__dict__)


sys.meta_path.insert(0, Importer())
# With -c the working directory is on the path, where a stray torch.py would be run without being named.
sys.path = [entry for entry in sys.path if entry]
spec, device = sys.argv[2:]
del sys.argv[1:]
importlib.import_module("losscheck_worker.start").main(spec, device)
