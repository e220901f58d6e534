"""What a function takes and need not withstand, declared in its own code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

Declared = TypeVar("Declared")


def contract(
    *,
    op: str = "",
    takes: str | Sequence[str] = (),
    assume: str | Sequence[str] = (),
    args: Mapping[str, Any] | None = None,
) -> Callable[[Declared], Declared]:
    """Says in the code what `--op`, `--takes`, `--assume` and `--arg` would. The function itself is not changed."""

    def declare(function: Declared) -> Declared:
        function.losscheck_contract = {"op": op, "takes": takes, "assume": assume, "args": args or {}}  # type: ignore[attr-defined]
        return function

    return declare


def joined(words: str | Sequence[str]) -> str:
    return words if isinstance(words, str) else ",".join(words)


def contract_of(function: object) -> dict[str, Any]:
    """As the harness reads it, which also checks the words."""
    declared = dict(getattr(function, "losscheck_contract", {}))
    contract = {
        "op": str(declared.pop("op", "")),
        "takes": joined(declared.pop("takes", ())),
        "assume": joined(declared.pop("assume", ())),
        "args": {name: str(value) for name, value in declared.pop("args", {}).items()},
    }
    if declared:
        raise TypeError(f"losscheck_contract has {', '.join(declared)}; expected only {', '.join(contract)}")
    return contract
