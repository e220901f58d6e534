"""CTC, with the signatures of torch.nn.functional.ctc_loss and torch.nn.CTCLoss."""

from __future__ import annotations

import torch
from torch import Tensor

from ._autograd import evaluate
from ._backend import Options
from ._integers import INVALID, Integers, as_integers, as_labels, can_wait, send
from ._reductions import reduce


def as_lengths(name: str, values: Integers) -> Tensor:
    lengths = as_integers(name, values)
    return lengths if lengths.dim() == 1 else lengths.reshape(-1)


def fills(total: int | Tensor, labels: int, batch: int) -> bool | Tensor:
    """True if lengths with this total account for the concatenated labels. One sequence may be padded."""
    return total <= labels if batch == 1 else total == labels


def spread(joined: Tensor, lengths: Tensor, width: int) -> Tensor:
    """The first `width` labels from each sequence's start. Past the end of `joined` they are invalid."""
    places = (lengths.cumsum(0) - lengths)[:, None] + torch.arange(width, device=joined.device)
    return torch.nn.functional.pad(joined, (0, 1), value=INVALID)[places.clamp(0, joined.numel())]


def holds_bad_label(joined: Tensor, lengths: Tensor, classes: int, blank: int) -> Tensor:
    is_bad = (joined < 0) | (joined >= classes) | (joined == (blank + classes if blank < 0 else blank))
    bad_before = torch.nn.functional.pad(is_bad.cumsum(0), (1, 0))
    ends = lengths.cumsum(0)
    return bad_before[ends.clamp(0, joined.numel())] > bad_before[(ends - lengths).clamp(0, joined.numel())]


def pad_targets(
    joined: Tensor, lengths: Tensor, shape: torch.Size, blank: int, validate: bool
) -> tuple[Tensor, Tensor]:
    """From concatenated targets to a padded batch and its lengths, for scores of this shape.

    If the lengths do not add up, no sequence's labels are known. That raises, or else makes every length invalid.
    """
    labels, batch = joined.numel(), lengths.numel()
    if not lengths.is_cpu:
        joined = send("targets", joined, lengths.device)
    placed = send("target_lengths", lengths, joined.device)
    if can_wait(lengths) and (validate or lengths.is_cpu):
        counts = lengths.tolist()
        is_negative = min(counts, default=0) < 0
        if not is_negative and fills(sum(counts), labels, batch):
            return spread(joined, placed, max(counts, default=0)), lengths
        if validate and is_negative:
            raise ValueError(f"target_lengths[{counts.index(min(counts))}] is {min(counts)}; expected 0 to {labels}")
        if validate:
            raise ValueError(f"targets has one axis of {labels} labels, but target_lengths adds up to {sum(counts)}")

    # Any longer target is just as infeasible. The loss will not see the rest of it, so its labels are checked here.
    width = min(labels, shape[0] + 1)
    adds_up = ((placed >= 0) & (placed <= labels)).all() & fills(placed.sum(), labels, batch)
    is_valid = adds_up & ~holds_bad_label(joined, placed, shape[-1], blank)
    return spread(joined, placed, width), torch.where(is_valid, placed.clamp(max=width), INVALID)


def ctc(
    scores: Tensor,
    targets: Integers,
    input_lengths: Integers,
    target_lengths: Integers,
    options: Options,
    reduction: str,
    validate: bool,
) -> Tensor:
    if scores.dim() not in (2, 3):
        raise ValueError(f"the scores have shape {list(scores.shape)}; expected [T, B, V], or [T, V] for one sequence")
    batched = scores.dim() == 3
    labels = as_labels("targets", targets, validate)
    frames = as_lengths("input_lengths", input_lengths)
    symbols = as_lengths("target_lengths", target_lengths)
    lengths = symbols  # What the loss gets. Padding may change it, but a mean divides by the true lengths.
    if labels.dim() == 1:
        labels, lengths = pad_targets(labels, symbols, scores.shape, int(options["blank"]), validate)
    logits = scores.transpose(0, 1) if batched else scores[None]
    inputs = {"logits": logits, "targets": labels, "input_lengths": frames, "target_lengths": lengths}
    losses = evaluate("ctc", inputs, options, validate)[0]
    if reduction in ("mean", "mean_per_label"):
        # PyTorch's `mean`, which NeMo and transformers call too, counts an empty target as one label.
        return reduce(losses, "mean_per_label", symbols.clamp(min=1))
    return reduce(losses if batched else losses[0], reduction, symbols)


def ctc_loss(
    log_probs: Tensor,
    targets: Integers,
    input_lengths: Integers,
    target_lengths: Integers,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    validate: bool = True,
) -> Tensor:
    """The CTC loss of log-probabilities [T, B, V] or [T, V], with padded or concatenated targets.

    `mean` is `mean_per_label` here, as in PyTorch. The gradient is the true one for `log_probs`.
    """
    options: Options = {"blank": blank, "zero_infinity": int(zero_infinity), "normalize": 0}
    return ctc(log_probs, targets, input_lengths, target_lengths, options, reduction, validate)


def ctc_loss_from_logits(
    logits: Tensor,
    targets: Integers,
    input_lengths: Integers,
    target_lengths: Integers,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    validate: bool = True,
) -> Tensor:
    """`ctc_loss(logits.log_softmax(-1), ...)` in one step, which is faster and more accurate."""
    options: Options = {"blank": blank, "zero_infinity": int(zero_infinity)}
    return ctc(logits, targets, input_lengths, target_lengths, options, reduction, validate)


class CTCLoss(torch.nn.Module):
    """`ctc_loss` as a module."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False, *, validate: bool = True
    ) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity, self.validate = blank, reduction, zero_infinity, validate

    def forward(
        self, log_probs: Tensor, targets: Integers, input_lengths: Integers, target_lengths: Integers
    ) -> Tensor:
        """See `ctc_loss`."""
        return ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            self.blank,
            self.reduction,
            self.zero_infinity,
            validate=self.validate,
        )
