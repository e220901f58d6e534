"""Calls the extension by one of two routes: the kernels for tensors on their device, and else the reference."""

from __future__ import annotations

import contextlib
from typing import Any, Union

import numpy
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack  # type: ignore[attr-defined]

from .. import _core
from .._tables import COUPLING_OPTIONS, GRADIENTS, OCCUPANCIES
from ._integers import can_wait, send

Tensors = dict[str, Tensor]
Options = dict[str, Union[int, float, str]]

# That of PyTorch's CUDA allocator, and a multiple of the kernels' own.
WORKSPACE_ALIGNMENT = 512


class Cuda:
    """Where the kernels run. The tests put the emulator in its place, with the same four methods."""

    def holds(self, tensor: Tensor) -> bool:
        return tensor.is_cuda

    def api(self) -> object:
        if _core.cuda_api is None:
            raise RuntimeError(
                "losscheck was built without nvcc, so it has no CUDA kernels; reinstall it with nvcc on the PATH"
            )
        return _core.cuda_api

    def entering(self, device: torch.device) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext() if device.index == torch.cuda.current_device() else torch.cuda.device(device)

    def stream(self, device: torch.device) -> int:
        return torch._C._cuda_getCurrentRawStream(device.index)


accelerator = Cuda()


def working_dtype(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def first_of(inputs: Tensors) -> Tensor:
    """The input that sets the device, the dtype, B and T."""
    return next(iter(inputs.values()))


def export(tensors: Tensors) -> dict[str, Any]:
    return {name: to_dlpack(tensor) for name, tensor in tensors.items()}


def check_integers(op: str, inputs: Tensors, options: Options) -> int:
    """Raises ValueError with the argument, the index and the value, if the integer inputs are out of bounds.

    Returns the width R that the inputs and options give, or 0 if the op has none.
    """
    readable = {name: tensor if tensor.is_floating_point() else tensor.cpu() for name, tensor in inputs.items()}
    return _core.validate(op, export(readable), options)


def empty_outputs(op: str, inputs: Tensors, occupancies: bool) -> Tensors:
    """Room for the loss [B], and then for the occupancies if they are asked for."""
    first = first_of(inputs)
    dtype = working_dtype(first)
    outputs = {"loss": first.new_empty(first.shape[0], dtype=dtype)}
    if occupancies:
        symbols = inputs["targets"].shape[1]
        sizes = {"B": first.shape[0], "T": first.shape[1], "U": symbols, "U+1": symbols + 1}
        for name, axes in OCCUPANCIES[op].items():
            outputs[name] = first.new_empty([sizes[axis] for axis in axes], dtype=dtype)
    return outputs


def on_host(
    op: str, inputs: Tensors, options: Options, gradient: bool, occupancies: bool = False, validate: bool = True
) -> Tensors:
    """The reference's outputs by name: real ones in the working dtype, and integers as int64."""
    dtype = working_dtype(first_of(inputs))
    outputs = _core.evaluate(
        op,
        export({name: tensor.cpu() for name, tensor in inputs.items()}),
        options,
        gradient_dtype=str(dtype).removeprefix("torch.") if gradient else "",
        occupancies=occupancies,
        nan_on_bad_input=not validate,
        threads=torch.get_num_threads(),
    )
    return {
        name: torch.from_numpy(array).to(dtype if array.dtype.kind == "f" else torch.int64)
        for name, array in outputs.items()
    }


def weighted(gradient: Tensor, weights: Tensor) -> Tensor:
    """Each sequence's part of `gradient` [B, ...] times its entry of `weights` [B]."""
    # NumPy asks for huge pages, and page faults are most of this product's time.
    product = torch.from_numpy(numpy.empty_like(gradient.detach().numpy()))
    return torch.mul(gradient, weights.view(-1, *[1] * (gradient.dim() - 1)), out=product)


def aligned_as(workspace: Tensor, address: int) -> Tensor:
    """`workspace`, which was filled at `address`, or a copy of it that is aligned as it was there.

    The kernels lay a workspace out from its first aligned byte, and a hook on saved tensors may move it anywhere.
    """
    if (workspace.data_ptr() - address) % WORKSPACE_ALIGNMENT == 0:
        return workspace
    room = workspace.new_empty(len(workspace) + WORKSPACE_ALIGNMENT)
    start = (address - room.data_ptr()) % WORKSPACE_ALIGNMENT
    return room[start : start + len(workspace)].copy_(workspace)


class Evaluation:
    """One loss, from its forward pass to its backward pass. `inputs` starts with the real ones."""

    def __init__(self, op: str, options: Options, *, gradient: bool, occupancies: bool, validate: bool) -> None:
        self.op = op
        self.options = options
        self.gradient = gradient
        self.occupancies = occupancies
        self.validate = validate
        # Set by a forward pass on the device.
        self.plan: _core.Plan | None = None
        self.workspace_address = 0

    def forward(self, inputs: Tensors) -> tuple[list[Tensor], Tensors]:
        """Returns the loss and any occupancies, and the tensors that `backward` needs."""
        if accelerator.holds(first_of(inputs)):
            outputs, kept = self.forward_on_device(inputs)
        else:
            outputs, kept = self.forward_on_host(inputs)
        extras = OCCUPANCIES[self.op] if self.occupancies else ()
        return [outputs[name] for name in ("loss", *extras)], kept

    def backward(self, kept: Tensors, grad_loss: Tensor) -> list[Tensor]:
        """The gradient of each real input, for the weights `grad_loss` [B]."""
        if self.plan is None:
            return self.backward_on_host(kept, grad_loss)
        return self.backward_on_device(self.plan, kept, grad_loss)

    def forward_on_host(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        # Unless an option ties the sequences together, grad_loss only scales each one's gradient.
        at_once = self.gradient and not any(map(self.options.get, COUPLING_OPTIONS))
        outputs = on_host(self.op, inputs, self.options, at_once, self.occupancies, self.validate)
        if not at_once:
            return outputs, inputs
        gradients = {name: outputs[name] for name in GRADIENTS[self.op].values()}
        return outputs, {**inputs, **gradients, "loss": outputs["loss"].clone()}

    def backward_on_host(self, kept: Tensors, grad_loss: Tensor) -> list[Tensor]:
        names = GRADIENTS[self.op].items()
        if "loss" not in kept:
            outputs = on_host(self.op, {**kept, "grad_loss": grad_loss}, self.options, gradient=True, validate=False)
            return [outputs[gradient].to(kept[real].dtype) for real, gradient in names]
        # An infeasible sequence's gradient stays 0 under any weight.
        weights = torch.where(kept["loss"].isinf(), 0, grad_loss)
        return [weighted(kept[gradient], weights).to(kept[real].dtype) for real, gradient in names]

    def forward_on_device(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        first = first_of(inputs)
        device = first.device
        real = {name: inputs[name] for name in GRADIENTS[self.op]}

        # Integers on the host are checked there, which spares the wait for a status.
        needs_status = self.validate and can_wait(first)
        if needs_status and not any(accelerator.holds(inputs[name]) for name in inputs if name not in real):
            check_integers(self.op, inputs, self.options)
            needs_status = False
        placed = {name: tensor if name in real else send(name, tensor, device) for name, tensor in inputs.items()}
        arrays = _core.Arrays(export(placed))

        with accelerator.entering(device):
            loss_only = not (self.gradient or self.occupancies)
            self.plan = _core.plan_loss(accelerator.api(), self.op, arrays, self.options, loss_only)
            workspace = first.new_empty(self.plan.workspace_bytes(), dtype=torch.uint8)
            self.workspace_address = workspace.data_ptr()
            outputs = empty_outputs(self.op, inputs, self.occupancies)
            if needs_status:
                outputs["status"] = first.new_empty(first.shape[0], dtype=torch.int32)
            arrays.add(export({**outputs, "workspace": workspace}))
            self.plan.forward(arrays, accelerator.stream(device))

        # An unresolved sequence has a status too. Its inputs are valid, so nothing is raised; its gradient is NaN.
        if needs_status and any(outputs["status"].tolist()):
            check_integers(self.op, inputs, self.options)
        return outputs, {**real, "workspace": workspace}

    def backward_on_device(self, plan: _core.Plan, kept: Tensors, grad_loss: Tensor) -> list[Tensor]:
        gradients = {gradient: torch.empty_like(kept[real]) for real, gradient in GRADIENTS[self.op].items()}
        workspace = aligned_as(kept["workspace"], self.workspace_address)
        arrays = _core.Arrays(export({**kept, **gradients, "grad_loss": grad_loss, "workspace": workspace}))
        device = grad_loss.device
        with accelerator.entering(device):
            plan.backward(arrays, accelerator.stream(device))
        return list(gradients.values())
