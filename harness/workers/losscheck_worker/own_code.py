"""Tells a candidate's own code from the libraries that it calls."""

from __future__ import annotations

import importlib.machinery
import sys
import sysconfig
import types
from pathlib import Path

INSTALL_FOLDERS = ("site-packages", "dist-packages")


def is_installed(path: Path) -> bool:
    return any(part in INSTALL_FOLDERS for part in path.parts)


class SourceLoader(importlib.machinery.SourceFileLoader):
    """Python trusts cached bytecode while a file has the same size and second, as it may in a bisection."""

    def get_code(self, fullname: str) -> types.CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class OwnCode:
    """The candidate's file and all in or below its folder, but for the packages that are installed there."""

    def __init__(self, file: Path | None, folder: Path | None = None) -> None:
        """`folder` is that of its top package, if it is part of one."""
        self.file = None if file is None else file.resolve()
        self.folder = folder or (self.file.parent if self.file else None)

    def holds(self, name: str) -> bool:
        path = Path(name).resolve()
        if path == self.file:
            return True
        if self.folder is None or not path.is_relative_to(self.folder) or not path.exists():
            return False
        below = path.relative_to(self.folder).parts
        is_standard = path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()) and not is_installed(
            self.folder
        )
        return not is_standard and not any(part in INSTALL_FOLDERS for part in below)

    def loaded_files(self) -> list[str]:
        """Those that have been imported so far, extension modules included."""
        files = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
        folder = str(self.folder or self.file)
        return sorted(
            {file for file in files if isinstance(file, str) and file.startswith(folder) and self.holds(file)}
        )

    def bypass_bytecode_cache(self) -> None:
        machinery = importlib.machinery

        def finder_for(folder: str) -> importlib.machinery.FileFinder:
            if not Path(folder).is_dir() or not self.holds(folder):
                raise ImportError(folder)
            return machinery.FileFinder(
                folder,
                (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
                (SourceLoader, machinery.SOURCE_SUFFIXES),
                (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
            )

        sys.path_hooks.insert(0, finder_for)
        sys.path_importer_cache.clear()
