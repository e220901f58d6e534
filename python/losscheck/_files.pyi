from collections.abc import Mapping
from os import PathLike
from typing import Any

def save(
    path: str | PathLike[str], arrays: Mapping[str, Any], settings: Mapping[str, int | float | str], /
) -> None: ...
def names_of(standard: str, /) -> list[str]: ...
