"""Someone's function or class, called with what the harness has bound to its parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from .contract import contract_of

Parameter = inspect.Parameter


class BadInputError(Exception):
    """The SPEC names no usable function."""


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError as error:
        raise BadInputError(f"{function!r} does not name its parameters; call it from a Python function") from error


def named(parameters: list[Parameter]) -> list[Parameter]:
    return [one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]


def autograd_class(target: Any) -> Any:
    """The torch.autograd.Function that `target` is, or whose `apply` it is; else None."""
    owner = getattr(target, "__self__", target)
    return owner if inspect.isclass(owner) and hasattr(owner, "apply") and hasattr(owner, "backward") else None


def invoke(function: Callable[..., Any], parameters: list[Parameter], values: Mapping[str, Any]) -> Any:
    keywords = dict(values)
    positional = [keywords.pop(one.name, one.default) for one in parameters if one.kind is one.POSITIONAL_ONLY]
    return function(*positional, **keywords)


class Function:
    """A class is made anew for each call. Its constructor gets the blank and the options, as its parameters say."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.contract = contract_of(target)
        self.construction: list[Parameter] | None = None
        if (autograd := autograd_class(target)) is not None:
            self.target = autograd.apply
            self.contract = contract_of(autograd)
            has_context = "setup_context" not in vars(autograd)
            forward = named(parameters_of(autograd.forward))[has_context:]
            self.parameters = [one.replace(kind=Parameter.POSITIONAL_ONLY) for one in forward]
        elif inspect.isclass(target):
            self.construction = named(parameters_of(target))
            self.parameters = parameters_of(getattr(target, "forward", target.__call__))[1:]
        else:
            self.parameters = parameters_of(getattr(target, "forward", target))

    def describe(self, takes_upstream: bool) -> dict[str, Any]:
        def described(parameter: Parameter, is_setting: bool) -> dict[str, Any]:
            annotation = str(parameter.annotation).lower()
            is_sequence = isinstance(parameter.default, (list, tuple))
            return {
                "name": parameter.name,
                "required": parameter.default is Parameter.empty,
                "wants_list": is_setting
                or is_sequence
                or any(word in annotation for word in ("list", "sequence", "tuple")),
                "preset": str(parameter.default) if isinstance(parameter.default, (int, float, str)) else "",
            }

        parameters = [described(one, False) for one in named(self.parameters)]
        parameters += [described(one, True) for one in self.construction or ()]
        takes_any_name = any(one.kind is one.VAR_KEYWORD for one in self.parameters)
        signature = {"parameters": parameters, "takes_any_name": takes_any_name, "takes_upstream": takes_upstream}
        return {"contract": self.contract, "signature": signature}

    def __call__(self, arguments: Mapping[str, Any], arrays: Mapping[str, Any]) -> Any:
        """`arguments` says for each parameter what it gets: a value, or some or all of one of `arrays`."""

        def value_of(source: Mapping[str, Any]) -> Any:
            if "value" in source:
                return source["value"]
            array = arrays[source["array"]]
            if "classes" in source:
                return array[..., slice(*source["classes"])]
            return array.tolist() if source.get("as_list") else array

        values = {name: value_of(source) for name, source in arguments.items()}
        if self.construction is None:
            return invoke(self.target, self.parameters, values)
        for_construction = {one.name for one in self.construction}
        for_call = {one.name for one in self.parameters} | (values.keys() - for_construction)
        settings = {name: values[name] for name in values.keys() & for_construction}
        try:
            made = invoke(self.target, self.construction, settings)
        except ValueError as error:
            if settings.get("reduction") != "none" or "reduction" not in str(error):
                raise
            made = invoke(self.target, self.construction, {**settings, "reduction": None})  # NeMo's word for it.
        return invoke(made, self.parameters, {name: values[name] for name in values.keys() & for_call})


def outputs_of(returned: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """A function may return a dict, a tuple in the order of `names`, or the first of them alone."""
    if isinstance(returned, Mapping):
        outputs = {str(name): value for name, value in returned.items() if value is not None}
    else:
        outputs = dict(zip(names, returned if isinstance(returned, tuple) else (returned,)))
    # Some libraries give a column of losses.
    if len(getattr(outputs.get("loss"), "shape", ())) == 2 and outputs["loss"].shape[1] == 1:
        outputs["loss"] = outputs["loss"][:, 0]
    return outputs
