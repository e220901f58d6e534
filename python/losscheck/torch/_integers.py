"""Labels and lengths: from what the caller gives to integer tensors, and from the host to the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Union

import torch
from torch import Tensor

Integers = Union[Tensor, Sequence[int], Sequence[Sequence[int]], int]

# No label and no length has this value, so it makes its sequence's loss NaN.
INVALID = -1


def can_wait(tensor: Tensor) -> bool:
    """False where the host may not read a tensor's values."""
    return not torch.compiler.is_compiling() and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def as_tensor(values: Integers) -> Tensor:
    return values if isinstance(values, Tensor) else torch.tensor(values, device="cpu")


def as_integers(name: str, values: Integers) -> Tensor:
    tensor = as_tensor(values)
    if tensor.dtype in (torch.int32, torch.int64):
        return tensor
    if (tensor.is_floating_point() or tensor.is_complex()) and tensor.numel() > 0:
        raise ValueError(f"{name} has dtype {tensor.dtype}; expected integers")
    return tensor.long()


def as_labels(name: str, values: Integers, validate: bool) -> Tensor:
    """Labels may be floats that hold whole numbers, as in PyTorch."""
    tensor = as_tensor(values)
    if not tensor.is_floating_point():
        return as_integers(name, tensor)
    # From here on the dtype skips whole numbers, so a label may have been rounded to another one.
    limit = 2 / torch.finfo(tensor.dtype).eps
    is_whole = (tensor == tensor.round()) & (tensor < limit) & (tensor > -limit)
    if validate and can_wait(tensor) and not is_whole.all():
        place = [int(index) for index in (~is_whole).nonzero()[0]]
        raise ValueError(
            f"{name}{place} is {tensor[tuple(place)].item()}; expected a whole number below {limit:.0f} in size"
        )
    return torch.where(is_whole, tensor, INVALID).long()


def copy_without_waiting(tensor: Tensor, device: torch.device, name: str) -> Tensor:
    if torch.cuda.is_current_stream_capturing():
        raise ValueError(f"{name} is on the host, where a CUDA graph cannot read it again; move it to {device} first")
    # A copy from pageable memory waits for the stream. Ours is fresh, so the caller may go on to change `tensor`.
    staged = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
    return staged.copy_(tensor).to(device, non_blocking=True)


compiled_copy = torch.library.custom_op("losscheck::copy_without_waiting", copy_without_waiting, mutates_args=())
compiled_copy.register_fake(lambda tensor, device, name: tensor.new_empty(tensor.shape, device=device))


def send(name: str, tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`. The host does not wait, unless `device` is the CPU and `tensor` is not there."""
    if not tensor.is_cpu or device.type != "cuda":
        return tensor.to(device)
    if torch.compiler.is_compiling():
        return compiled_copy(tensor, device, name)  # type: ignore[no-any-return]
    return copy_without_waiting(tensor, device, name)
