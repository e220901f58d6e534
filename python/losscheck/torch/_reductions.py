"""From each sequence's loss to one number. docs/losses.md compares the libraries' names for these."""

from __future__ import annotations

from torch import Tensor

from ._integers import send

REDUCTIONS = ("none", "sum", "mean", "mean_batch", "mean_volume", "mean_per_label")


def reduce(losses: Tensor, reduction: str | None, target_lengths: Tensor) -> Tensor:
    """`mean` is over the batch. As in NeMo and transformers, nothing guards against a division by 0 labels."""
    if reduction not in REDUCTIONS:
        raise ValueError(f"reduction is {reduction!r}; expected one of {', '.join(REDUCTIONS)}")
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction in ("mean", "mean_batch"):
        return losses.mean()
    labels = send("target_lengths", target_lengths, losses.device)
    if reduction == "mean_volume":
        return losses.sum() / labels.sum()
    return (losses / labels).mean()
