"""Deterministic drop-in losses for PyTorch. docs/python.md lists where they differ from the originals.

CUDA tensors go to the kernels, and CPU tensors to the double-precision reference. Targets and lengths may be on any
device, of any integer type, or lists. A label or length out of bounds raises ValueError, which waits for the device if
any of them is on it. With `validate=False`, under `torch.compile` and in a CUDA graph, that sequence's loss is NaN
instead, and a loss on CUDA tensors does not wait. A CUDA graph needs its integers on the device.

A `reduction` is `none`, `sum`, `mean_batch`, `mean_volume` (the sum over the number of labels), `mean_per_label` (each
loss over its target's length, then the mean) or `mean`. That is `mean_per_label` for CTC and `mean_batch` for the
transducers, whereas NeMo's and transformers' `mean` is always `mean_per_label`.

Second derivatives and forward mode raise.
"""

from ._ctc import CTCLoss, ctc_loss, ctc_loss_from_logits
from ._modules import RNNTLoss, RNNTMultiBlankLoss, TDTLoss
from ._pruned import do_rnnt_pruning, get_rnnt_prune_ranges, rnnt_loss_pruned, rnnt_loss_simple, rnnt_loss_smoothed
from ._rnnt import rnnt_loss, rnnt_multi_blank_loss, tdt_loss

__all__ = [
    "CTCLoss",
    "RNNTLoss",
    "RNNTMultiBlankLoss",
    "TDTLoss",
    "ctc_loss",
    "ctc_loss_from_logits",
    "do_rnnt_pruning",
    "get_rnnt_prune_ranges",
    "rnnt_loss",
    "rnnt_loss_pruned",
    "rnnt_loss_simple",
    "rnnt_loss_smoothed",
    "rnnt_multi_blank_loss",
    "tdt_loss",
]
