"""Cuts a graph into compiled pieces, around the calls that must run in eager.

Eager autograd joins the pieces, so a backward or a hook between them runs just as in eager.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.nn.attention import sdpa_kernel

from . import fallbacks, pending
from . import torch_internals as internals
from .checkpoints import REPEATS_UPDATES, SKIPS_UPDATES, Checkpoint, body_of
from .errors import Unsupported
from .graph import placeholders
from .obstacles import can_be_argument, find_obstacles, has_python, is_distributed, is_repeatable
from .runs import (
    Run,
    group_into_runs,
    is_only_views,
    is_overwritten_later,
    overwritten_by,
    viewed_operands,
)

#: Takes a piece, example arguments, and the positions of those that the graph computes.
#: Raises `Unsupported`.
CompilePiece = Callable[[fx.GraphModule, Sequence[Any], Sequence[int]], Callable[..., Any]]


def can_cut_around(failure: Unsupported) -> bool:
    return failure.node is not None and not overwritten_by(failure.node)


class _Copier:
    """Copies nodes into a new graph, along with the repeatable ones that they use."""

    def __init__(self) -> None:
        self.graph = fx.Graph()
        self.copies: dict[fx.Node, fx.Node] = {}
        self.inputs: list[fx.Node] = []

    def add_input(self, node: fx.Node) -> None:
        after = self.copies[self.inputs[-1]].next if self.inputs else None
        with self.graph.inserting_before(after):
            self.copies[node] = self.graph.placeholder(f"argument_{len(self.inputs)}")
        self.copies[node].meta["example_value"] = internals.example_value(node)
        self.inputs.append(node)

    def use(self, node: fx.Node) -> fx.Node:
        if node not in self.copies:
            if is_repeatable(node):
                self.copy(node)
            else:
                self.add_input(node)
        return self.copies[node]

    def copy(self, node: fx.Node) -> None:
        self.copies[node] = self.graph.node_copy(node, self.use)

    def copy_eager(self, node: fx.Node) -> None:
        def ready(original: fx.Node, copy: fx.Node) -> fx.Node:
            is_tensor = isinstance(internals.example_value(original), torch.Tensor)
            is_plain = is_tensor and can_be_argument(original)
            return self.graph.call_function(pending.wait, (copy,)) if is_plain else copy

        if is_distributed(node):
            self.copies[node] = self.graph.node_copy(node, lambda x: ready(x, self.use(x)))
            return
        self.copy(node)
        if any(map(is_distributed, node.all_input_nodes)):
            self.copies[node] = ready(node, self.copies[node])


class _Settings(contextlib.ExitStack[Any]):
    """Follows the graph's `with` blocks, so that each piece is imported as it will run."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[Any, contextlib.ExitStack[Any]] = {}
        self.enter_context(torch.set_grad_enabled(torch.is_grad_enabled()))

    def follow(self, node: fx.Node) -> None:
        args: Any = node.args
        if node.target is internals.SET_GRAD_ENABLED:
            internals.SET_GRAD_ENABLED(*args)
        elif node.target is internals.SET_ATTENTION_BACKENDS:
            backends = [named.target(*named.args) for named in args[0]]
            self.enter_context(sdpa_kernel(backends, *args[1:]))
        elif node.target in (internals.ENTER_AUTOCAST, internals.ENTER_INFERENCE):
            is_autocast = node.target is internals.ENTER_AUTOCAST
            block = self._blocks[node] = self.enter_context(contextlib.ExitStack())
            block.enter_context((torch.autocast if is_autocast else torch.inference_mode)(*args))
        elif node.target in internals.SETTINGS and args[0] in self._blocks:
            self._blocks[args[0]].close()


@dataclass
class _Piece:
    function: Callable[..., Any]
    inputs: list[fx.Node]


class _Splitter:
    def __init__(
        self, module: fx.GraphModule, arguments: dict[fx.Node, Any], compile_piece: CompilePiece
    ) -> None:
        self._module, self._compile_piece = module, compile_piece
        #: The values that Dynamo's guards cover.
        self._arguments = arguments
        self._eager = find_obstacles(module)
        #: None for a run that has been tried, and runs in eager.
        self._pieces: dict[tuple[fx.Node, ...], _Piece | None] = {}
        self._checkpoints: dict[fx.Node, _Splitter] = {}

    def leave_to_eager(self, culprit: fx.Node, reason: str) -> None:
        """Cut around the call, and around the same call in other layers."""
        line = internals.source_line(culprit)
        for node in self._module.graph.nodes:
            is_alike = line and node.target == culprit.target
            if node is culprit or (is_alike and internals.source_line(node) == line):
                self._eager[node] = reason
                # A piece's result has no memory around it, which `as_strided` could see.
                views = viewed_operands(node)
                while views:
                    if bases := viewed_operands(view := views.pop()):
                        self._eager.setdefault(view, None)
                        views += bases

    def _compile(self, run: Run, later: Sequence[Run]) -> _Piece | None:
        if is_only_views(run):
            return None
        if is_overwritten_later(run, later):
            self._eager[run.nodes[0]] = "a later piece overwrites a tensor that this one uses"
            self._eager.update({node: self._eager.get(node) for node in run.nodes})
            return None
        piece = _Copier()
        for node in placeholders(self._module):  # these define the symbols
            if isinstance(internals.example_value(node), torch.SymInt) and can_be_argument(node):
                piece.add_input(node)
        for node in run.nodes:
            piece.copy(node)
        piece.graph.output(tuple(piece.copies[node] for node in run.results()))
        module = fx.GraphModule(self._module, piece.graph)
        examples = [self._arguments.get(x, internals.example_value(x)) for x in piece.inputs]
        computed = [index for index, x in enumerate(piece.inputs) if x not in self._arguments]
        try:
            return _Piece(self._compile_piece(module, examples, computed), piece.inputs)
        except Unsupported as failure:
            culprit = next((x for x in run.nodes if piece.copies[x] is failure.node), None)
            if culprit and culprit not in self._eager and can_cut_around(failure):
                failure.node = culprit
                raise
            fallbacks.report_graph(module, failure, failure.line)
            return None

    def _split_checkpoint(self, node: fx.Node) -> None:
        """Cut the body of a checkpoint that cannot be compiled whole."""
        if isinstance(node.target, Checkpoint) and "context_fn" not in node.target.options:
            body = body_of(self._module, node.all_input_nodes[0])
            if body and not has_python(body) and node not in self._checkpoints:
                self._checkpoints[node] = _Splitter(body, {}, self._compile_piece)
                self._checkpoints[node].compile_pieces()

    def _try_runs(self) -> None:
        self._runs = group_into_runs(self._module, self._eager)
        with _Settings() as settings:
            for position, run in enumerate(self._runs):
                if run.is_compiled and tuple(run.nodes) not in self._pieces:
                    self._pieces[tuple(run.nodes)] = self._compile(run, self._runs[position + 1 :])
                for node in run.nodes:
                    if not run.is_compiled and self._eager.get(node) not in (None, SKIPS_UPDATES):
                        self._split_checkpoint(node)
                    settings.follow(node)

    def compile_pieces(self) -> None:
        while True:
            try:
                return self._try_runs()
            except Unsupported as failure:
                assert failure.node is not None
                self.leave_to_eager(failure.node, str(failure))

    def compiles_anything(self) -> bool:
        return any(self._pieces.get(tuple(run.nodes)) for run in self._runs) or any(
            body.compiles_anything() for body in self._checkpoints.values()
        )

    def reasons(self) -> list[tuple[fx.Node, str]]:
        found = []
        for node in self._module.graph.nodes:
            reason, body = self._eager.get(node), self._checkpoints.get(node)
            if body and ((inner := body.reasons()) or reason == REPEATS_UPDATES):
                found += inner
            elif reason:
                found.append((node, reason))
        return found

    def assemble(self) -> Callable[..., Any]:
        outer = _Copier()
        for node in placeholders(self._module):
            outer.add_input(node)

        def call(function: Callable[..., Any], operands: Any) -> fx.Node:
            return outer.graph.call_function(function, fx.node.map_arg(operands, outer.use))

        for run in self._runs:
            if run.is_compiled and (piece := self._pieces[tuple(run.nodes)]):
                results = call(piece.function, tuple(piece.inputs))
                for index, node in enumerate(run.results()):
                    outer.copies[node] = outer.graph.call_function(
                        operator.getitem, (results, index)
                    )
                continue
            for node in run.nodes:
                if isinstance(node.target, Checkpoint) and node in self._checkpoints:
                    # The pieces were compiled with grad on, which a reentrant one turns off.
                    options = {**node.target.options, "use_reentrant": False}
                    target = Checkpoint(options, node.target.buffers)
                    bound: Any = functools.partial(target, self._checkpoints[node].assemble())
                    bound.__name__ = target.__name__
                    outer.copies[node] = call(bound, node.args[1:])
                else:
                    outer.copy_eager(node)
        outer.copy(self._module.graph.output_node())
        return fx.GraphModule(self._module, outer.graph).forward


def compile_in_pieces(
    module: fx.GraphModule,
    arguments: Sequence[Any],
    compile_piece: CompilePiece,
) -> Callable[..., Any]:
    given = dict(zip(placeholders(module), arguments, strict=True))
    splitter = _Splitter(module, given, compile_piece)
    splitter.compile_pieces()
    reasons = splitter.reasons()
    if reasons and not splitter.compiles_anything():
        node, reason = reasons[0]
        fallbacks.report_graph(module, reason, internals.source_line(node))
    else:
        for node, reason in reasons:
            fallbacks.report_operator(node, reason)
    return splitter.assemble()
