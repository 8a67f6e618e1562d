"""Makes a checkpoint in Dynamo's graph one that can run in eager.

Dynamo's own operator is meant to be traced. Run as it is, it either recomputes nothing, or draws
new random numbers while it does.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import checkpoint

from . import torch_internals as internals

#: Eager makes a checkpoint's updates again while it recomputes, so PyTorch's own checkpoint must
#: run it. That stops at the last value that is saved, which a compiled body saves at its very end.
REPEATS_UPDATES = "a checkpoint updates a tensor in place, and again when it is recomputed"
SKIPS_UPDATES = "a checkpoint updates a tensor in place after the last operator that it recomputes"


class Checkpoint:
    """Takes a body and its arguments."""

    __name__ = "checkpoint"

    def __init__(self, options: dict[str, Any], buffers: list[int]) -> None:
        #: `buffers` are the positions of what the body updates, which must not be version-checked.
        self.options, self.buffers = options, buffers

    def __call__(self, body: Callable[..., Any], *arguments: Any) -> Any:
        held = {index: arguments[index] for index in self.buffers}

        def with_buffers(*given: Any) -> Any:
            return body(*(held.get(index, x) for index, x in enumerate(given)))

        others = (None if index in held else x for index, x in enumerate(arguments))
        return checkpoint(with_buffers, *others, **self.options)


def body_of(module: fx.GraphModule, operand: fx.Node) -> fx.GraphModule | None:
    """The graph that a higher-order operator takes as this operand, if it is one."""
    held = operator.attrgetter(str(operand.target))(module) if operand.op == "get_attr" else None
    return held if isinstance(held, fx.GraphModule) else None


def _is_updated_buffer(argument: fx.Node) -> bool:
    tensor = internals.example_value(argument)
    if not isinstance(tensor, torch.Tensor) or tensor.requires_grad:
        return False
    return internals.version_of(tensor) > 0 and any(
        not isinstance(result, torch.Tensor)
        or internals.memory_of(result) == internals.memory_of(tensor)
        for result in map(internals.example_value, argument.users)
    )


def use_eager_checkpoints(root: fx.GraphModule) -> None:
    for module in root.modules():
        if not isinstance(module, fx.GraphModule):
            continue
        calls = [node for node in module.graph.nodes if internals.is_checkpoint(node.target)]
        for node in calls:
            body: Any = body_of(module, node.all_input_nodes[0])
            arguments = body.graph.find_nodes(op="placeholder")
            node.target = Checkpoint(
                {"use_reentrant": False, **node.kwargs, **internals.checkpoint_policy(body)},
                [index for index, x in enumerate(arguments) if _is_updated_buffer(x)],
            )
            node.kwargs = {}
        if calls:
            module.recompile()
