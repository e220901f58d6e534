"""What the package needs to know about ops, arrays and options, derived from the tables in C++."""

from __future__ import annotations

from ._core import ops, options

LOSSES = {name for name, op in ops.items() if op["is_loss"]}

# k2's array of both lengths, which no op lists.
BOUNDARY = "boundary"
INPUTS = {array["name"] for op in ops.values() for array in op["inputs"]} | {BOUNDARY}
INTEGER_INPUTS = {array["name"] for op in ops.values() for array in op["inputs"] if array["role"] == "integer"}
INTEGER_INPUTS.add(BOUNDARY)

# For each op, the inputs that set its dtype. Upstream gradients are not among them.
REAL_INPUTS = {
    name: [array["name"] for array in op["inputs"] if array["role"] == "data" and not array["gradient_of"]]
    for name, op in ops.items()
}
# For each op, from each differentiable input to the name of its gradient.
GRADIENTS = {
    name: {array["gradient_of"]: array["name"] for array in op["outputs"] if array["role"] == "gradient"}
    for name, op in ops.items()
}
# For each op, from the name of each occupancy to its axes, such as ["B", "T", "U+1"].
OCCUPANCIES = {
    name: {
        array["name"]: array["axes"].strip("[]").split(", ") for array in op["outputs"] if array["role"] == "occupancy"
    }
    for name, op in ops.items()
}

OPTIONS = set(options)
TEXT_OPTIONS = {name for name, option in options.items() if option["is_text"]}
# Unless these are 0, one sequence's loss has a gradient in the rows of the others.
COUPLING_OPTIONS = {name for name, option in options.items() if option["couples_batch"]}
