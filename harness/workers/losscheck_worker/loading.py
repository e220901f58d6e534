"""From the file or the module in a SPEC to the function."""

from __future__ import annotations

import ast
import importlib
import importlib.machinery
import importlib.util
import sys
import types
from pathlib import Path
from typing import Any

from .function import BadInputError
from .own_code import OwnCode, SourceLoader, is_installed


def top_package(path: Path) -> Path | None:
    """The folder that a file's relative imports need as their package; None if it has no such import."""
    nodes = ast.walk(ast.parse(path.read_bytes(), str(path)))
    levels = max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)
    if levels == 0:
        return None
    folder = path.parents[levels - 1]
    while (folder.parent / "__init__.py").is_file():
        folder = folder.parent
    return folder


def run_module(name: str, source: Path, submodules: list[str] | None = None) -> types.ModuleType:
    loader = SourceLoader(name, str(source)) if source.is_file() else None
    found = importlib.machinery.ModuleSpec(name, loader, origin=str(source))
    found.has_location = loader is not None
    found.submodule_search_locations = submodules
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    if loader is not None:
        loader.exec_module(module)
    return module


def free_name(name: str) -> str:
    name = name.replace(".", "_")
    return f"losscheck_candidate_{name}" if name in sys.modules else name


def load_file(file: str) -> tuple[types.ModuleType, OwnCode]:
    if not Path(file).is_file():
        raise BadInputError(f"{file}: no such file")
    path = Path(file).resolve()
    package = top_package(path)
    own = OwnCode(path, package)
    own.bypass_bytecode_cache()
    if package is None:
        sys.path.insert(0, str(path.parent))
        return run_module(free_name(path.stem), path), own
    sys.path += [str(path.parent), str(package.parent)]
    name = free_name(package.name)
    top = run_module(name, package / "__init__.py", [str(package)])
    below = path.relative_to(package).with_suffix("").parts
    return top if below == ("__init__",) else importlib.import_module(".".join((name, *below))), own


def load_module(name: str) -> tuple[types.ModuleType, OwnCode]:
    """As under `python -m`, it may lie in the working directory."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise BadInputError(f"'{name}' is no module's name, and no file that ends in .py")
    first = name.partition(".")[0]
    if Path(first).is_dir() or Path(f"{first}.py").is_file():
        sys.path.insert(0, str(Path.cwd()))
    top = importlib.util.find_spec(first)
    places = [*(top.submodule_search_locations or ()), Path(top.origin or "").parent] if top else []
    folder = Path(places[0]).resolve() if places and not is_installed(Path(places[0])) else None
    OwnCode(None, folder).bypass_bytecode_cache()
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if top is None or not f"{name}.".startswith(f"{error.name}."):
            raise
        raise BadInputError(f"{first} has no module {error.name}") from error
    own = OwnCode(Path(module.__file__) if getattr(module, "__file__", None) else None)  # type: ignore[arg-type]
    own.folder = folder  # Of an installed package, only the one module counts as its own.
    return module, own


def load_function(file: str, module_name: str, name: str) -> tuple[Any, OwnCode]:
    """`name` may have dots, as in Class.apply."""
    module, own = load_file(file) if file else load_module(module_name)
    function: Any = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        likely = [key for key in known if "loss" in key.lower()] if len(known) > 20 else known
        raise BadInputError(
            f"{file or module_name} has no function '{name}'; it defines: {', '.join(likely) or 'nothing'}"
        )
    return function, own
