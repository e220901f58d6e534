"""The PyTorch libraries. Each maps a library's conventions to ours, and hides none of its faults."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .adapter import Call
from .contract import contract
from .torch_adapter import Tensors, TorchAdapter
from .torch_toolkits import nemo_adapter, transformers_adapter

FULL_PRECISION = ("float32", "float64")


# ctc_loss reads the lengths on the host, so that is where they cost it least. Like any function under autograd, it
# claims to give the derivative for its input.
CTC_FORMS = ("log_probs", "true_derivative", "time_major", "host_lengths")


@contract(takes=CTC_FORMS)
class TorchCtc(TorchAdapter):
    version = torch.__version__

    def accept(self, call: Call) -> None:
        call.allow(("ctc",), FULL_PRECISION, ("zero_infinity", "normalize"))

    def forward(self, call: Call, tensors: Tensors, timing: bool) -> Tensors:
        loss = torch.nn.functional.ctc_loss(
            tensors["logits"],
            tensors["targets"],
            tensors["input_lengths"],
            tensors["target_lengths"],
            blank=call.blank,
            reduction="none",
            zero_infinity=call.options.get("zero_infinity", False),
        )
        return {"loss": loss}

    def route(self, outputs: Tensors) -> str:
        nodes = [outputs["loss"].grad_fn]
        for node in nodes:
            if node is not None and "CtcLoss" in node.name():
                return "cuDNN" if "Cudnn" in node.name() else "native"
            nodes += [parent for parent, _ in node.next_functions] if node is not None else []
        return ""


@contract(takes=(*CTC_FORMS, "flat_targets", "host_targets"))
class TorchCudnnCtc(TorchCtc):
    pass


@contract(assume="tight_padding")
class Torchaudio(TorchAdapter):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.rnnt_loss = importlib.import_module("torchaudio.functional").rnnt_loss
        self.version = importlib.import_module("torchaudio").__version__

    def accept(self, call: Call) -> None:
        has_switch = "fused_log_softmax" in inspect.signature(self.rnnt_loss).parameters
        call.allow(("rnnt",), ("float32", "float16"), ("clamp", "normalize") if has_switch else ("clamp",))

    def forward(self, call: Call, tensors: Tensors, timing: bool) -> Tensors:
        unfused = {"fused_log_softmax": False} if "normalize" in call.options else {}
        inputs = (tensors[name] for name in ("logits", "targets", "input_lengths", "target_lengths"))
        return {"loss": self.rnnt_loss(*inputs, call.blank, call.options.get("clamp", -1), "none", **unfused)}


@contract(takes="int64")
class K2(TorchAdapter):
    """k2, or fast_rnnt, which has the same functions."""

    def __init__(self, device: str, module: str | None = None) -> None:
        super().__init__(device)
        has_stand_in = importlib.util.find_spec("k2") is None and importlib.util.find_spec("fast_rnnt") is not None
        self.library: Any = importlib.import_module(module or ("fast_rnnt" if has_stand_in else "k2"))
        package = self.library.__name__.partition(".")[0]
        stand_in = "as fast_rnnt " if package == "fast_rnnt" else ""
        self.version = stand_in + str(getattr(importlib.import_module(package), "__version__", ""))

    def accept(self, call: Call) -> None:
        has_hat = (
            call.op == "rnnt_pruned"
            and call.blank == 0
            and "use_hat_loss" in inspect.signature(self.library.rnnt_loss_pruned).parameters
        )
        options = ("rnnt_type", "delay_penalty", "lm_only_scale", "am_only_scale", "range_width", *["hat"] * has_hat)
        call.allow(("rnnt", "rnnt_simple", "rnnt_pruned", "prune_ranges", "prune_gather"), FULL_PRECISION, options)
        if call.op == "prune_gather":
            return
        frames, symbols = call.lengths("input_lengths"), call.lengths("target_lengths")
        if self.library.__name__ == "fast_rnnt" and 0 in symbols:
            raise NotImplementedError("empty targets")
        # It narrows a window to the positions that there are, and then asserts that a regular one has two.
        width = (
            min(call.options.get("range_width", 0), call.inputs["blank_occupancy"].shape[2])
            if call.op == "prune_ranges"
            else None
        )
        if width == 1 and "rnnt_type" not in call.options:
            raise NotImplementedError("a regular window of width 1")
        if "rnnt_type" in call.options and any(count > length for count, length in zip(symbols, frames)):
            raise NotImplementedError("more symbols than frames, unless regular")

    def prepare(self, call: Call, tensors: Tensors) -> Tensors:
        if "input_lengths" not in tensors:
            return tensors
        zeros = torch.zeros_like(tensors["input_lengths"])
        return {
            **tensors,
            "boundary": torch.stack([zeros, zeros, tensors["target_lengths"], tensors["input_lengths"]], dim=1),
        }

    def forward(self, call: Call, tensors: Tensors, timing: bool) -> Tensors:
        if call.op == "prune_gather":
            return dict(
                zip(
                    ("am_pruned", "lm_pruned"),
                    self.library.do_rnnt_pruning(tensors["am"], tensors["lm"], tensors["ranges"]),
                )
            )
        if call.op == "prune_ranges":
            symbol, blank = (tensors[name].transpose(1, 2) for name in ("symbol_occupancy", "blank_occupancy"))
            # k2 tells a regular lattice by one more column.
            symbol = symbol if "rnnt_type" in call.options else torch.nn.functional.pad(symbol, (0, 1))
            width = call.options["range_width"]
            return {
                "ranges": self.library.get_rnnt_prune_ranges(
                    symbol.contiguous(), blank.contiguous(), tensors["boundary"], width
                )
            }
        if call.op == "rnnt_simple":
            loss, (symbol, blank) = self.simple(call, tensors)
            # Copied, since the backward pass scales them in place.
            frames, symbol, blank = blank.shape[2], symbol.clone(), blank.clone()
            return {
                "loss": loss,
                "symbol_occupancy": symbol[:, :, :frames].transpose(1, 2),
                "blank_occupancy": blank.transpose(1, 2),
            }
        if call.op == "rnnt":
            return {"loss": self.loss(self.library.rnnt_loss, call, tensors, logits=tensors["logits"])}
        return {
            "loss": self.loss(
                self.library.rnnt_loss_pruned, call, tensors, logits=tensors["logits"], ranges=tensors["ranges"]
            )
        }

    def loss(self, function: Callable[..., Any], call: Call, tensors: Tensors, **arguments: Any) -> Any:
        options = {"use_hat_loss" if name == "hat" else name: value for name, value in call.options.items()}
        return function(
            symbols=tensors["targets"],
            termination_symbol=call.blank,
            boundary=tensors["boundary"],
            reduction="none",
            **{**arguments, **options},
        )

    def simple(self, call: Call, tensors: Tensors) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        is_smoothed = "lm_only_scale" in call.options or "am_only_scale" in call.options
        scales = {"lm_only_scale": 0.0, "am_only_scale": 0.0} if is_smoothed else {}
        function = self.library.rnnt_loss_smoothed if is_smoothed else self.library.rnnt_loss_simple
        loss, occupancies = self.loss(
            function, call, tensors, am=tensors["am"], lm=tensors["lm"], return_grad=True, **scales
        )
        return loss, occupancies

    def pipeline(self, call: Call, tensors: Tensors) -> Tensors:
        simple, occupancies = self.simple(call, tensors)
        ranges = self.library.get_rnnt_prune_ranges(*occupancies, tensors["boundary"], call.pipeline_width)
        am, lm = self.library.do_rnnt_pruning(tensors["am"], tensors["lm"], ranges)
        return {"loss": simple + self.loss(self.library.rnnt_loss_pruned, call, tensors, logits=am + lm, ranges=ranges)}


class Losscheck(K2):
    """Our own package, through the functions that users call."""

    def __init__(self, device: str) -> None:
        super().__init__(device, "losscheck.torch")

    def accept(self, call: Call) -> None:
        pass

    def forward(self, call: Call, tensors: Tensors, timing: bool) -> Tensors:
        if "logits" not in tensors or "ranges" in tensors:
            return super().forward(call, tensors, timing)
        options = {name: value for name, value in call.options.items() if name != "normalize"}
        logits, normalize = tensors["logits"], "normalize" not in call.options
        inputs = [tensors[name] for name in ("targets", "input_lengths", "target_lengths")]
        if call.op == "ctc":
            function = self.library.ctc_loss_from_logits if normalize else self.library.ctc_loss
            return {"loss": function(logits.transpose(0, 1), *inputs, call.blank, "none", **options)}
        # The other transducers are named after their op, and take their durations after the lengths.
        durations = [tensor for name, tensor in tensors.items() if name.endswith("durations")]
        if durations:
            function = getattr(self.library, f"{call.op}_loss")
            return {"loss": function(logits, *inputs, *durations, call.blank, reduction="none", **options)}
        return {
            "loss": self.library.rnnt_loss(
                logits, *inputs, call.blank, reduction="none", fused_log_softmax=normalize, **options
            )
        }


LIBRARIES: dict[str, Callable[[str], TorchAdapter]] = {
    "torch": TorchCtc,
    "torch-cudnn": TorchCudnnCtc,
    "torchaudio": Torchaudio,
    "k2": K2,
    "nemo": nemo_adapter,
    "transformers": transformers_adapter,
    "losscheck": Losscheck,
}
