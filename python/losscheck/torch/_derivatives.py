"""Our gradients are computed outside autograd, so it cannot differentiate them. Here every attempt to raises."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

# From an op's tensors to its outputs.
Forward = Callable[..., Sequence[Tensor]]
# From the gradient of its first output, and then those tensors, to the gradients of the first few of them.
Backward = Callable[..., Sequence[Tensor]]

# torch.compiler.disable, but for its import of the compiler, which would add seconds to ours.
untraced = torch._disable_dynamo  # type: ignore[attr-defined]


def refuse_second_derivative(ctx: Any, *unused: Any) -> NoReturn:
    raise RuntimeError("losscheck.torch has no second derivatives: its gradients cannot be differentiated again")


def refuse_forward_mode(ctx: Any = None, *unused: Any) -> NoReturn:
    raise NotImplementedError("losscheck.torch has no forward-mode derivatives; use backward or torch.func.grad")


def may_be_dual(tensor: Tensor) -> bool:
    if torch.compiler.is_compiling():
        return True  # The compiler's stand-ins have no tangents to look at.
    return forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def refuse_tangents(tensors: Iterable[Tensor]) -> None:
    """A dual tensor needs neither `requires_grad` nor grad mode, and its tangent would be dropped in silence."""
    if forward_ad._current_level < 0:
        return
    if any(may_be_dual(tensor) for tensor in tensors):
        refuse_forward_mode()


def refuse_untracked_graph() -> None:
    """For a compiled backward pass, which has grad mode on only if nothing will stop a second differentiation."""
    if torch.is_grad_enabled():
        raise RuntimeError(
            "losscheck.torch has no second derivatives, and under create_graph=True torch.compile would take this "
            "gradient for a constant; pass create_graph=False, or call the loss outside the compiled function"
        )


def map_in_turn(apply: Callable[..., Any], size: int, axes: Sequence[int | None], arguments: Sequence[Any]) -> Any:
    """A rule for torch.func.vmap, which jacrev and hessian use too."""
    results = [
        apply(*(argument if axis is None else argument.select(axis, i) for argument, axis in zip(arguments, axes)))
        for i in range(size)
    ]
    outputs = tuple(torch.stack(parts) for parts in zip(*results))
    return outputs, (0,) * len(outputs)


def is_transformed() -> bool:
    """True inside torch.func.grad and its like, whose tensors are wrappers with no memory of their own."""
    return torch._C._are_functorch_transforms_active()


class Gradient(torch.autograd.Function):
    """A backward pass, tied to all that it depends on, so that a second differentiation has to come through here."""

    @staticmethod
    def forward(backward: Backward, upstream: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(backward(upstream, *tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], *arguments: Any) -> Any:
        return map_in_turn(Gradient.apply, info.batch_size, axes, arguments)

    backward = staticmethod(refuse_second_derivative)
    jvp = staticmethod(refuse_forward_mode)


def run_backward(backward: Backward, upstream: Tensor, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    refuse_tangents([upstream])
    if torch.is_grad_enabled() or is_transformed():
        return Gradient.apply(backward, upstream, *tensors)  # type: ignore[no-untyped-call, no-any-return]
    return backward(upstream, *tensors)


class Transformable(torch.autograd.Function):
    """An op in the form that torch.func needs. That form is slower to call, so only torch.func gets it."""

    @staticmethod
    def forward(forward: Forward, backward: Backward, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(forward(*tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        _, ctx.compute_gradients, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.mark_non_differentiable(*output[1:])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, *unused: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        gradients = run_backward(ctx.compute_gradients, upstream, tensors)
        return (None, None, *gradients, *[None] * (len(tensors) - len(gradients)))

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], *arguments: Any) -> Any:
        return map_in_turn(Transformable.apply, info.batch_size, axes, arguments)

    jvp = staticmethod(refuse_forward_mode)


def without_gradient(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Calls a function that returns integers, on tensors that it can hand to the extension."""
    if not is_transformed():
        return function(*tensors)
    outputs = Transformable.apply(lambda *plain: [function(*plain)], None, *tensors)  # type: ignore[no-untyped-call]
    return outputs[0]  # type: ignore[no-any-return]
