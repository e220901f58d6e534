"""Calls the extension: the kernels for CUDA tensors, and the reference for CPU tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, Union

import numpy
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .. import _core

Tensors = dict[str, Tensor]
Options = dict[str, Union[int, float, str]]
Integers = Union[Tensor, Sequence[int], Sequence[Sequence[int]], int]

GRADIENTS = {"logits": "grad", "am": "grad_am", "lm": "grad_lm"}


def as_integers(name: str, values: Integers) -> Tensor:
    tensor = values if isinstance(values, Tensor) else torch.tensor(values, device="cpu")
    if tensor.dtype in (torch.int32, torch.int64):
        return tensor
    if tensor.is_floating_point() and tensor.numel() > 0:
        raise ValueError(f"{name} has dtype {tensor.dtype}; expected integers")
    return tensor.long()


def working_dtype(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def can_wait(tensor: Tensor) -> bool:
    """False where the host may not read a tensor's values."""
    return not torch.compiler.is_compiling() and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def export(tensors: Tensors) -> dict[str, Any]:
    return {name: to_dlpack(tensor) for name, tensor in tensors.items()}


def entering(device: torch.device) -> contextlib.AbstractContextManager[object]:
    if not _core.has_cuda:
        raise RuntimeError(
            "losscheck was built without nvcc, so it has no CUDA kernels; reinstall it with nvcc on the PATH"
        )
    return contextlib.nullcontext() if device.index == torch.cuda.current_device() else torch.cuda.device(device)


def stream_of(device: torch.device) -> int:
    return torch._C._cuda_getCurrentRawStream(device.index)


def raise_bad_input(op: str, inputs: Tensors, options: Options) -> None:
    """Raises ValueError with the argument, the index and the value, if the integer inputs are out of bounds."""
    _core.validate(
        op,
        export({name: tensor if tensor.is_floating_point() else tensor.cpu() for name, tensor in inputs.items()}),
        options,
    )


def on_host(
    op: str, inputs: Tensors, options: Options, gradient: bool, occupancies: bool = False, validate: bool = True
) -> Tensors:
    dtype = working_dtype(next(iter(inputs.values())))
    arrays = export({name: tensor.cpu() for name, tensor in inputs.items()})
    gradient_dtype = str(dtype).removeprefix("torch.") if gradient else ""
    outputs = _core.evaluate(op, arrays, options, gradient_dtype, occupancies, not validate, torch.get_num_threads())
    return {
        name: torch.from_numpy(array).to(torch.int64 if name == "ranges" else dtype) for name, array in outputs.items()
    }


def weighted(gradient: Tensor, weights: Tensor) -> Tensor:
    # NumPy asks for huge pages, and page faults are most of this product's time.
    product = torch.from_numpy(numpy.empty_like(gradient.detach().numpy()))
    return torch.mul(gradient, weights.view(-1, *[1] * (gradient.dim() - 1)), out=product)


class Evaluation:
    """One loss, from its forward pass to its backward pass. `inputs` starts with the real ones."""

    def __init__(self, op: str, options: Options, gradient: bool, occupancies: bool, validate: bool) -> None:
        self.op, self.options = op, options
        self.gradient, self.occupancies, self.validate = gradient, occupancies, validate

    def forward(self, inputs: Tensors) -> tuple[list[Tensor], Tensors]:
        """Returns the loss and any occupancies, and the tensors that `backward` needs."""
        first = next(iter(inputs.values()))
        outputs, kept = self.forward_on_device(inputs, first) if first.is_cuda else self.forward_on_host(inputs)
        return [outputs[name] for name in ("loss", *("symbol_occupancy", "blank_occupancy") * self.occupancies)], kept

    def backward(self, kept: Tensors, grad_loss: Tensor) -> list[Tensor]:
        real = {name: kept[name] for name in GRADIENTS if name in kept}
        if grad_loss.is_cuda:
            gradients = {GRADIENTS[name]: torch.empty_like(tensor) for name, tensor in real.items()}
            with entering(grad_loss.device):
                self.kernels.backward(
                    export({**kept, **gradients, "grad_loss": grad_loss}), stream_of(grad_loss.device)
                )
            return list(gradients.values())
        if "loss" not in kept:
            outputs = on_host(self.op, {**kept, "grad_loss": grad_loss}, self.options, gradient=True, validate=False)
            return [outputs[GRADIENTS[name]].to(tensor.dtype) for name, tensor in real.items()]
        # An infeasible sequence's gradient stays 0 under any weight.
        weights = torch.where(kept["loss"].isinf(), 0, grad_loss)
        return [weighted(kept[GRADIENTS[name]], weights).to(tensor.dtype) for name, tensor in real.items()]

    def forward_on_host(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        # Unless the unigram ties the sequences together, grad_loss only scales each one's gradient.
        at_once = self.gradient and not self.options.get("am_only_scale")
        outputs = on_host(self.op, inputs, self.options, at_once, self.occupancies, self.validate)
        gradients = {name: outputs[name] for name in GRADIENTS.values() if name in outputs}
        return outputs, {**inputs, **gradients, "loss": outputs["loss"].clone()} if at_once else inputs

    def forward_on_device(self, inputs: Tensors, first: Tensor) -> tuple[Tensors, Tensors]:
        device = first.device
        validate = self.validate and can_wait(first)
        if validate and all(tensor.is_floating_point() or tensor.is_cpu for tensor in inputs.values()):
            raise_bad_input(self.op, inputs, self.options)
            validate = False
        placed = {name: tensor if tensor.is_floating_point() else tensor.to(device) for name, tensor in inputs.items()}
        with entering(device):
            self.kernels = _core.DeviceLoss(
                self.op, export(placed), self.options, not (self.gradient or self.occupancies)
            )
            batch, dtype = first.shape[0], working_dtype(first)
            workspace = torch.empty(self.kernels.workspace_bytes, dtype=torch.uint8, device=device)
            outputs = {"loss": torch.empty(batch, dtype=dtype, device=device)}
            if validate:
                outputs["status"] = torch.empty(batch, dtype=torch.int32, device=device)
            for name, extra in (("symbol_occupancy", 0), ("blank_occupancy", 1)) * self.occupancies:
                outputs[name] = torch.empty(
                    batch, first.shape[1], inputs["targets"].shape[1] + extra, dtype=dtype, device=device
                )
            self.kernels.forward(export({**outputs, "workspace": workspace}), stream_of(device))
        if validate and any(outputs["status"].tolist()):
            raise_bad_input(self.op, inputs, self.options)
        return outputs, {**{name: inputs[name] for name in GRADIENTS if name in inputs}, "workspace": workspace}
