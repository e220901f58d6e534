"""The losses of the toolkits on PyTorch. Each is judged as a user's function would be, under its contract."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from torch import Tensor

from .contract import contract
from .torch_adapter import AutogradFunction


def transformers_adapter(device: str) -> AutogradFunction:
    version = importlib.import_module("transformers").__version__
    rnnt = importlib.import_module("transformers.loss.loss_rnnt").rnnt_loss
    tdt = importlib.import_module("transformers.loss.loss_tdt").tdt_loss
    # Both cast to float32, and the first hands its arguments to torchaudio.
    functions = [
        contract(op="rnnt", assume="float32_math,tight_padding")(rnnt),
        contract(op="tdt", assume="float32_math")(tdt),
    ]
    adapter = AutogradFunction(functions, device)
    adapter.version = version
    return adapter


def nemo_adapter(device: str) -> AutogradFunction:
    """Its TDT loss needs a GPU. So do the multi-blank kernels, and a CPU gets that loss in plain PyTorch."""
    version = importlib.import_module("nemo").__version__
    ctc_class = importlib.import_module("nemo.collections.asr.losses.ctc").CTCLoss
    plain = importlib.import_module("nemo.collections.asr.losses.rnnt_pytorch")
    numba = importlib.import_module("nemo.collections.asr.parts.numba.rnnt_loss.rnnt_pytorch")
    on_gpu = device != "cpu"

    @contract(op="ctc", takes="log_probs,blank_last")
    def ctc(
        logits: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int, zero_infinity: bool
    ) -> Any:
        if logits.element_size() == 2:
            raise NotImplementedError("half precision")
        loss = ctc_class(num_classes=blank, zero_infinity=zero_infinity, reduction="none")
        return loss(log_probs=logits, targets=targets, input_lengths=input_lengths, target_lengths=target_lengths)

    # Its RNNTLoss, which recipes call, trims the padding, widens the integers and casts to float32 before any of these.
    transducer = {"takes": "int64,blank_last", "assume": "tight_padding,float32_math"}

    def call(loss: Any, logits: Tensor, *integers: Tensor) -> Any:
        return loss(logits.to(torch.float32), *integers)

    @contract(op="rnnt", **transducer)  # type: ignore[arg-type]
    def rnnt(
        logits: Tensor,
        targets: Tensor,
        input_lengths: Tensor,
        target_lengths: Tensor,
        blank: int,
        fastemit_lambda: float,
        clamp: float,
    ) -> Any:
        loss = numba.RNNTLossNumba(blank, "none", fastemit_lambda, clamp)
        return call(loss, logits, targets, input_lengths, target_lengths)

    @contract(op="tdt", **transducer)  # type: ignore[arg-type]
    def tdt(
        logits: Tensor,
        targets: Tensor,
        input_lengths: Tensor,
        target_lengths: Tensor,
        blank: int,
        durations: list[int],
        sigma: float,
    ) -> Any:
        loss = numba.TDTLossNumba(blank, durations, reduction="none", sigma=sigma)
        return call(loss, logits, targets, input_lengths, target_lengths)

    @contract(op="rnnt_multi_blank", **transducer)  # type: ignore[arg-type]
    def multi_blank(
        logits: Tensor,
        targets: Tensor,
        input_lengths: Tensor,
        target_lengths: Tensor,
        blank: int,
        big_blank_durations: list[int],
        sigma: float,
    ) -> Any:
        loss_class = numba.MultiblankRNNTLossNumba if on_gpu else plain.MultiblankRNNTLossPytorch
        loss = loss_class(blank, big_blank_durations, reduction="none", sigma=sigma)
        return call(loss, logits, targets, input_lengths, target_lengths)

    adapter = AutogradFunction([ctc, rnnt, multi_blank, *([tdt] if on_gpu else [])], device)
    adapter.version = version
    return adapter
