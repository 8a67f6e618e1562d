"""Groups a graph's calls into runs that are compiled, and runs that are left to eager."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import fx

from . import torch_internals as internals
from .nodes import WholeFunction
from .obstacles import can_be_argument, is_hook, is_item, is_repeatable, tensors_of


@dataclass(eq=False)
class Run:
    is_compiled: bool
    nodes: list[fx.Node]

    def results(self) -> list[fx.Node]:
        inside = set(self.nodes)
        return [node for node in self.nodes if not inside.issuperset(node.users)]


def _memories(*nodes: fx.Node) -> set[int]:
    return set(map(internals.memory_of, tensors_of(*nodes)))


def viewed_operands(node: fx.Node) -> list[fx.Node]:
    own = _memories(node)
    return [operand for operand in node.all_input_nodes if own & _memories(operand)]


def overwritten_by(node: fx.Node) -> set[int]:
    """The memory that the call may update in place, of tensors that require grad."""
    results = tensors_of(node)
    if not results and node.users:
        return set()
    return {
        internals.memory_of(tensor)
        for tensor in tensors_of(*node.all_input_nodes)
        if tensor.requires_grad
        and internals.version_of(tensor) > 0
        and (not results or any(tensor is result for result in results))
    }


def _computes(node: fx.Node) -> bool:
    results, operands = tensors_of(node), tensors_of(*node.all_input_nodes)
    if isinstance(node.target, WholeFunction) or internals.higher_order_name(node.target):
        return True
    if not results:
        return bool(operands)
    # An update in place returns its operand, and so does taking an item of a tuple.
    returns_operand = any(result is operand for result in results for operand in operands)
    return not viewed_operands(node) or (returns_operand and not is_item(node))


def is_only_views(run: Run) -> bool:
    return not any(map(_computes, run.nodes))


def is_overwritten_later(run: Run, later: Sequence[Run]) -> bool:
    """Whether a later run updates an argument. This one's backward may read it, unlike eager's."""
    written = {memory for other in later for n in other.nodes for memory in overwritten_by(n)}
    if not written:
        return False
    inside = set(run.nodes)
    operands = {operand for node in run.nodes for operand in node.all_input_nodes} - inside
    return not written.isdisjoint(_memories(*operands))


def _shaping_a_layout(module: fx.GraphModule) -> set[fx.Node]:
    """The calls whose backwards make a gradient that Python asks the layout of.

    Only eager's own formulas give it eager's strides.
    """
    watched = {
        node if isinstance(node.target, WholeFunction) else node.all_input_nodes[0]
        for node in module.graph.nodes
        if getattr(node.target, "reads_layout", False)
    }
    found: set[fx.Node] = set()
    for node in module.graph.nodes if watched else ():
        if any(operand in watched or operand in found for operand in node.all_input_nodes):
            found.add(node)
    return found


def _takes_only_what_a_trace_can(node: fx.Node) -> bool:
    if node.target in internals.TRACE_TIME_CALLS and any(
        internals.depends_on_data(internals.example_value(x)) for x in node.all_input_nodes
    ):
        return False  # only the data can settle this check
    return all(can_be_argument(x) or is_repeatable(x) for x in node.all_input_nodes)


def group_into_runs(module: fx.GraphModule, eager: Collection[fx.Node]) -> list[Run]:
    runs: list[Run] = []
    run_of: dict[fx.Node, Run] = {}
    uncompiled = _shaping_a_layout(module).union(eager)
    for node in module.graph.nodes:
        if node.op in ("placeholder", "output") or is_repeatable(node):
            continue
        first = next(iter(node.all_input_nodes), node)
        if is_item(node) and first in run_of:
            run = run_of[first]
        else:
            is_in_piece = bool(runs) and runs[-1].is_compiled and run_of.get(first) is runs[-1]
            compiled = _takes_only_what_a_trace_can(node) and not (
                node in uncompiled
                or node.target in internals.SETTINGS
                or (is_hook(node) and not is_in_piece)
                # The history that it follows may start in an earlier piece.
                or (node.target is torch.autograd.grad and len(runs) > 1)
                or (node.target is torch.autograd.grad and not is_in_piece)
            )
            if not runs or runs[-1].is_compiled != compiled:
                runs.append(Run(compiled, []))
            run = runs[-1]
        run.nodes.append(node)
        run_of[node] = run
    return runs
