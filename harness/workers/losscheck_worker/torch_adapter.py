"""Candidates that turn PyTorch tensors into a loss, with the gradient taken by autograd."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .adapter import Adapter, Call, NoBackwardError, Result, Timer, wall_seconds
from .buffers import Array, Placed, find_damage
from .function import Function, outputs_of

Tensors = dict[str, Tensor]
CACHE_BYTES = 256 << 20


def to_numpy(tensor: Tensor) -> Array:
    tensor = tensor.detach().cpu().contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def view_of(placed: Placed, block: Tensor) -> Tensor:
    dtype = getattr(torch, placed.dtype)
    if block.numel() == 0:
        return torch.empty(placed.shape, dtype=dtype, device=block.device)
    return block.view(dtype).as_strided(placed.shape, placed.strides, placed.offset)


def expanded(weights: Tensor) -> Tensor:
    """As the backward pass of a sum gives them. NaN follows the one number, for code that reads on past it."""
    if weights.dim() != 1 or len(weights) < 2 or bool((weights != weights[0]).any()):
        raise NotImplementedError("this layout")
    memory = torch.full_like(weights, float("nan"))
    memory[0] = weights[0]
    return memory[0].expand_as(weights)


class TorchAdapter(Adapter):
    def __init__(self, device: str) -> None:
        self.device = device
        if device == "cpu":
            return
        if not torch.cuda.is_available():
            raise RuntimeError("this PyTorch has no CUDA; to judge it on the CPU, add --device cpu")
        torch.cuda.set_device(device)
        self.environment = {"gpu": torch.cuda.get_device_name(), "cudnn": str(torch.backends.cudnn.version())}  # type: ignore[no-untyped-call]

    def accept(self, call: Call) -> None:
        """Raises NotImplementedError for what the library documents as unsupported."""

    def prepare(self, call: Call, tensors: Tensors) -> Tensors:
        """Puts the integer inputs in the library's form. This is not timed."""
        return tensors

    def forward(self, call: Call, tensors: Tensors, timing: bool) -> Tensors:
        raise NotImplementedError

    def pipeline(self, call: Call, tensors: Tensors) -> Tensors:
        raise NotImplementedError("it has no pipeline to time")

    def route(self, outputs: Tensors) -> str:
        return ""

    def run(self, call: Call) -> Result:
        self.accept(call)
        on_gpu = self.device != "cpu"
        has_far_device = on_gpu and torch.cuda.device_count() > 1
        lacks = {"in_place": True, "host_indices": not on_gpu, "far_indices": not has_far_device}
        if call.graph or lacks.get(call.layout, False):
            raise NotImplementedError("this layout")
        stream = torch.cuda.Stream(self.device) if on_gpu and call.side_stream else None  # type: ignore[no-untyped-call]
        with torch.cuda.stream(stream) if stream else contextlib.nullcontext():
            blocks = self.upload(call)
            tensors = self.prepare(call, {name: view_of(call.inputs[name], block) for name, block in blocks.items()})
            if on_gpu and call.poison:
                self.poison_free_memory(call)
            with torch.enable_grad():  # A test that calls assert_correct may have switched it off.
                outputs = self.differentiate(call, tensors, timing=False)
            result = Result({name: to_numpy(tensor) for name, tensor in outputs.items()}, self.route(outputs))
            result.bfloat16 = tuple(name for name, tensor in outputs.items() if tensor.dtype == torch.bfloat16)
            for name, block in blocks.items() if call.poison else ():
                result.damage += find_damage(name, call.inputs[name], block.cpu().numpy())
        return result

    def upload(self, call: Call) -> Tensors:
        far = (
            f"cuda:{(torch.cuda.current_device() + 1) % torch.cuda.device_count()}"
            if call.layout == "far_indices"
            else None
        )

        def place_of(placed: Placed) -> str:
            if placed.on_host:
                return "cpu"
            return far if far and placed.dtype.startswith("int") else self.device

        blocks = {
            name: torch.from_numpy(placed.block).to(place_of(placed), copy=True) for name, placed in call.inputs.items()
        }
        if call.side_stream and self.device != "cpu":
            # The logits arrive late, so that work on another stream would find NaN in their place.
            name = next(iter(call.spec.gradients or ["blank_occupancy"]))
            late = torch.full_like(blocks[name], 0xFF)
            torch.cuda.current_stream().synchronize()
            torch.cuda._sleep(2_000_000)  # type: ignore[no-untyped-call]
            blocks[name] = late.copy_(blocks[name])
        return blocks

    def poison_free_memory(self, call: Call) -> None:
        """Leaves the poison in both pools of the caching allocator, from which torch.empty draws."""
        torch.cuda.empty_cache()
        large = 16 * sum(placed.block.size for placed in call.inputs.values()) + (4 << 20)
        sizes = [large, *[1 << 20] * 8, *[1 << 14] * 128, *[512] * 256]
        held = [torch.full((size,), call.poison, dtype=torch.uint8, device=self.device) for size in sizes]
        del held

    def differentiate(self, call: Call, tensors: Tensors, timing: bool) -> Tensors:
        leaves = {name: tensors[name].detach().requires_grad_() for name in call.spec.gradients}
        tensors = {**tensors, **leaves}
        if timing and "log_probs" in call.forms:  # Training pays for it, and a loss on logits has it inside.
            tensors["logits"] = tensors["logits"].log_softmax(-1)
        outputs = (
            self.pipeline(call, tensors) if timing and call.pipeline_width else self.forward(call, tensors, timing)
        )
        upstream = call.spec.upstream
        roots = [name for name in outputs if name in upstream]
        if not roots or any(outputs[name].shape != tensors[upstream[name]].shape for name in roots):
            return outputs
        weights = [tensors[upstream[name]].to(outputs[name].dtype) for name in roots]
        if call.layout == "expanded_weights":
            weights = [expanded(weight) for weight in weights]
        try:
            gradients = torch.autograd.grad(
                [outputs[name] for name in roots], list(leaves.values()), weights, allow_unused=True
            )
        except NotImplementedError as error:
            raise NoBackwardError from error
        for (name, leaf), gradient in zip(leaves.items(), gradients):
            outputs[call.spec.gradients[name]] = torch.zeros_like(leaf) if gradient is None else gradient
        return outputs

    def timer(self, call: Call) -> Timer:
        size = sum(placed.block.size for placed in call.inputs.values())
        copies = [
            self.prepare(call, {name: view_of(call.inputs[name], block) for name, block in self.upload(call).items()})
            for _ in range(min(CACHE_BYTES // size + 1, 64))
        ]
        turns = itertools.cycle(copies)

        def step() -> None:
            self.differentiate(call, next(turns), timing=True)

        if self.device == "cpu":
            step()
            return Timer(lambda: wall_seconds(step))

        def once() -> float:
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
            start.record()
            step()
            stop.record()
            stop.synchronize()
            return float(start.elapsed_time(stop)) / 1e3

        torch.cuda.reset_peak_memory_stats()
        resident = torch.cuda.memory_allocated()
        step()
        return Timer(once, torch.cuda.max_memory_allocated() - resident)

    def is_usable(self) -> bool:
        try:
            torch.zeros(1, device=self.device).item()
        except RuntimeError:
            return False
        return True


class AutogradFunction(TorchAdapter):
    """A function that returns the loss of each sequence, or a tuple or a dict that holds it. Or one for each op."""

    def __init__(self, functions: Sequence[Callable[..., Any]], device: str) -> None:
        super().__init__(device)
        self.functions = [Function(function) for function in functions]

    def forward(self, call: Call, tensors: Tensors, timing: bool) -> Tensors:
        outputs = outputs_of(self.function_for(call)(call.arguments, tensors), ("loss",))
        for name, value in outputs.items():
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"the function returned {type(value).__name__} as its {name}; expected a tensor with one loss for"
                    " each sequence"
                )
        return outputs
