"""Imports one of Dynamo's graphs as a `trace.func`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import fx

from . import torch_internals as internals
from .boundary import Boundary
from .errors import NotPolynomial, Unsupported
from .functions import with_history
from .gradients import reaches_any
from .importer import Importer
from .ir import Block, Syntax
from .operators import Emitter
from .recorder import Recorder
from .symbols import Symbolic
from .values import Memory, Var, leaves, tensors_in


@dataclass
class ImportedGraph:
    source: str
    device: torch.device
    #: Passed after the graph's own arguments.
    constants: list[torch.Tensor]
    boundary: Boundary
    #: The grad mode that the graph leaves behind, if it changes it.
    grad_mode: bool | None
    host_functions: dict[str, Callable[..., Any]]
    #: The arguments that it differentiates by, whose own hooks eager would run meanwhile.
    grad_arguments: list[int]
    #: Whether it starts without grad and enables it, so that its results may have a history.
    turns_grad_on: bool


def placeholders(module: fx.GraphModule) -> list[fx.Node]:
    return [node for node in module.graph.nodes if node.op == "placeholder"]


def _device_of(module: fx.GraphModule) -> torch.device:
    devices = {
        t.device for node in module.graph.nodes for t in tensors_in(internals.example_value(node))
    }
    others = devices - {torch.device("cpu")}
    if len(others) > 1 or any(device.type != "cuda" for device in others):
        raise Unsupported(f"the graph runs on {', '.join(sorted(map(str, devices)))}")
    return others.pop() if others else torch.device("cpu")


def _refuse_unpack(_: object) -> NoReturn:
    raise Unsupported("the graph runs autograd's engine itself")


class _GraphImport:
    def __init__(self, module: fx.GraphModule, cleanup: contextlib.ExitStack) -> None:
        self.module, self.device = module, _device_of(module)
        self.syntax = Syntax()
        self.block = Block(self.syntax)
        self.recorder = Recorder(self.add_constant)
        self.importer = Importer(Emitter(self.block, self.recorder, self.device), cleanup)
        self.constants: dict[Var, torch.Tensor] = {}
        self.attention_backends = internals.attention_backends()

    def add_constant(self, tensor: torch.Tensor) -> Var:
        var = Var(tensor)
        self.block.define(var)
        self.constants[var] = tensor
        return var

    def make_argument(self, index: int, real: Any, example: Any) -> Any:
        """A new fake for an argument, which takes its sizes, perhaps symbolic, from `example`."""
        symbols, source = self.syntax.symbols, f"arguments[{index}]"
        if isinstance(example, int | torch.SymInt):
            symbols.define(example, source)
            return example
        if type(real) not in internals.PLAIN_TENSORS or not isinstance(example, torch.Tensor):
            raise Unsupported(f"argument {index} is a {type(real).__name__}")
        if real.device != self.device and real.dim() > 0 and real.numel() > 0:
            raise Unsupported(
                f"argument {index} is on {real.device}, and the graph on {self.device}"
            )
        described = Var(example)
        for dim, (size, stride) in enumerate(zip(described.sizes, described.strides, strict=True)):
            symbols.define(size, f"{source}.size({dim})")
            symbols.define(stride, f"{source}.stride({dim})")
        tensor = torch.empty_strided(
            described.sizes, described.strides, dtype=real.dtype, device=real.device
        )
        # Asking an updated view for its history would run its operator again, in this fake mode.
        if real.requires_grad and not real._is_view() and real.is_leaf:
            tensor.requires_grad_()
        elif real.requires_grad:  # only what is not a leaf can be updated in place
            tensor = with_history(tensor)
        var = self.recorder.bind(tensor, Var(tensor))
        var.memory.argument = index
        self.block.define(var)
        return tensor

    def parameter(self, var: Var, *flags: tuple[str, bool]) -> str:
        attributes = [f"trace.strides = {self.syntax.strides(var)}"]
        attributes += [
            f"trace.{name}" for name, holds in (("saved", bool(var.memory.saves)), *flags) if holds
        ]
        return f"{self.syntax.type(var)} {{{', '.join(attributes)}}}"

    def check(self, memory: Memory) -> None:
        """Refuse what depends on a tensor's memory in ways that values cannot express."""
        if any(writes != memory.writes for writes in memory.saves):
            raise Unsupported("the graph overwrites a tensor that eager has saved for the backward")
        if any(writes != memory.writes for writes in memory.hidden_aliases):
            raise Unsupported(
                "the graph overwrites a tensor that a Function or an unknown view aliases"
            )
        if any(
            writes != memory.writes or (writes and memory.argument is not None)
            for writes in memory.references
        ):
            raise Unsupported("the graph overwrites a tensor that a backward or a hook refers to")
        if (
            memory.written_in_backward
            and memory.argument is None
            and len(memory.saves + memory.references) > 2
        ):
            raise Unsupported(
                "a backward overwrites a tensor that another part of the backward reads"
            )

    def check_new_leaves(self, arguments: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
        """A trace takes a new leaf for a constant. Refuse that if anyone could tell."""
        importer = self.importer
        for leaf, call in importer.new_leaves:
            if reaches_any(outputs, [leaf]) and (
                importer.hooks.added
                or any(memory.written_in_backward for memory in importer.memories())
                or any(
                    reaches_any([output], [leaf]) and not reaches_any([output], arguments)
                    for output in outputs
                )
            ):
                failure = Unsupported("the graph makes a new leaf that requires grad")
                failure.node = call
                raise failure

    def check_state(self, outputs: Any) -> None:
        importer = self.importer
        if importer.open_autocasts:
            raise Unsupported("the graph ends inside an autocast block")
        if internals.attention_backends() != self.attention_backends:
            raise Unsupported("the graph ends inside an sdpa_kernel block")
        if any(map(internals.has_hooks, self.recorder.tensors())):
            raise Unsupported("a function that Dynamo did not trace adds a hook")
        allowed = torch.Tensor | Symbolic | int | float | None
        if not all(isinstance(x, allowed) for x in leaves(outputs)):
            raise Unsupported("the graph returns something other than tensors and numbers")
        for memory in importer.memories():
            self.check(memory)
        if any(var.memory.writes or var.memory.written_in_backward for var in self.constants):
            raise Unsupported("the graph overwrites a tensor that it holds")

    def declare(self, fake: Any, requires_grad: bool) -> str:
        """An argument of the trace."""
        if not isinstance(fake, torch.Tensor):
            size = self.syntax.symbols.polynomial(fake)
            return f"{self.syntax.fresh_name()}: index {{trace.size = #trace.size<{size}>}}"
        var = self.recorder.var_of(fake)
        flags = (
            ("requires_grad", requires_grad),
            ("live", bool(var.memory.references)),
            (
                "unversioned",
                var in self.block.written
                and not (var.memory.writes and internals.version_of(fake)),
            ),
        )
        return f"{var.name}: {self.parameter(var, *flags)}"

    def write(self, parameters: list[str], boundary: Boundary) -> str:
        if any(var.device != self.device for var in boundary.results):
            raise Unsupported(f"the graph runs on {self.device}, and returns a CPU tensor")
        for hook in boundary.late_hooks:
            self.block.lines[hook.line] = ""
        location = self.importer.emitter.location
        self.block.end("return", boundary.results, location)
        results = ", ".join(map(self.parameter, boundary.results))
        attributes = self.syntax.symbols.attributes()
        signature = f"({', '.join(parameters)}) -> ({results}){attributes}"
        return f"trace.func @graph{signature} {self.block.body()} {location}"

    def run(
        self, reals: Sequence[Any], examples: Sequence[Any], items: dict[int, float]
    ) -> ImportedGraph:
        importer, grad_mode = self.importer, torch.is_grad_enabled()
        arguments = [
            self.make_argument(i, *pair) for i, pair in enumerate(zip(reals, examples, strict=True))
        ]
        importer.known_items = {
            self.recorder.var_of(arguments[index]): value for index, value in items.items()
        }
        with (
            internals.saved_tensor_hooks_running(),
            self.recorder.noting_saves(_refuse_unpack),
        ):
            outputs = importer.run(self.module, arguments)
        self.check_new_leaves(tensors_in(arguments), tensors_in(outputs))
        self.check_state(outputs)
        hooks = importer.hooks
        boundary = Boundary(self.recorder.to_vars(outputs), hooks.added, self.syntax.symbols)
        parameters = [
            self.declare(fake, getattr(real, "requires_grad", False))
            for fake, real in zip(arguments, reals, strict=True)
        ]
        parameters += (self.declare(constant, False) for constant in self.constants.values())
        final_mode = torch.is_grad_enabled()
        return ImportedGraph(
            self.write(parameters, boundary),
            self.device,
            list(self.constants.values()),
            boundary,
            None if final_mode == grad_mode else final_mode,
            hooks.host_functions,
            [
                var.memory.argument
                for var in importer.grad_inputs
                if var.memory.argument is not None
            ],
            not grad_mode and importer.enables_grad,
        )


def import_graph(module: fx.GraphModule, arguments: Sequence[Any], symbolic: bool) -> ImportedGraph:
    """Import with Dynamo's symbolic sizes, or with those of `arguments`. Raises `Unsupported`."""
    if any(map(internals.reads_data, module.graph.nodes)):
        raise Unsupported("a size in the graph depends on a tensor's values")
    examples = (
        [internals.example_value(node) for node in placeholders(module)] if symbolic else arguments
    )
    items = (
        {} if symbolic else {index: arguments[index].item() for index in read_as_numbers(module)}
    )
    mode = internals.dynamo_fake_mode() if symbolic else None
    has_symbols = symbolic and any(isinstance(x, Symbolic) for x in examples)
    with contextlib.ExitStack() as cleanup:
        grad_mode = torch.is_grad_enabled()
        cleanup.enter_context(torch.inference_mode(False))
        cleanup.enter_context(torch.set_grad_enabled(grad_mode))
        cleanup.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        cleanup.enter_context(mode or internals.FakeTensorMode())
        if has_symbols:
            cleanup.enter_context(internals.enable_python_dispatcher())
        graph = _GraphImport(module, cleanup)
        try:
            imported = graph.run(arguments, examples, items)
        except Exception as error:
            kind = NotPolynomial if isinstance(error, NotPolynomial) else Unsupported
            reason = error if isinstance(error, Unsupported) else f"tracing it raised {error!r}"
            failure = kind(reason)
            failure.line = graph.importer.line
            failure.node = next(iter(graph.importer.calls), getattr(error, "node", None))
            raise failure from error
    imported.constants = [c.to(imported.device) for c in imported.constants]
    return imported


def read_as_numbers(module: fx.GraphModule) -> list[int]:
    """The arguments that are Python floats in a tensor."""
    return [
        index
        for index, node in enumerate(placeholders(module))
        if any(user.op == "call_method" and user.target == "item" for user in node.users)
    ]
