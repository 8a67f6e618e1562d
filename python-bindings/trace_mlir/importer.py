"""Walks Dynamo's graph on fake tensors. It only makes ops: all gradient logic is the compiler's."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.nn.attention import sdpa_kernel

from . import torch_internals as internals
from .bodies import DynamoBody
from .checkpoints import REPEATS_UPDATES, SKIPS_UPDATES, Checkpoint
from .errors import Unsupported
from .functions import FunctionImporter
from .gradients import import_grad
from .hooks import HookImporter
from .ir import quote
from .nodes import OpaqueHook, TracedHook, WholeFunction
from .obstacles import has_outside_state, name_of
from .operators import Emitter
from .regions import like
from .repeats import WholeFunctions
from .values import Call, Memory, Var, tensors_in, vars_in


class Importer:
    def __init__(self, emitter: Emitter, cleanup: contextlib.ExitStack) -> None:
        self.emitter, self.recorder = emitter, emitter.recorder
        self.functions = FunctionImporter(emitter)
        self.whole_functions = WholeFunctions(self.functions)
        self.hooks = HookImporter(self.functions)
        #: The tensors that the graph differentiates by.
        self.grad_inputs: list[Var] = []
        #: Each with the graph's call that made it.
        self.new_leaves: list[tuple[torch.Tensor, fx.Node]] = []
        self.open_autocasts = 0
        self.enables_grad = False
        self.line: tuple[str, int] | None = None
        #: The calls that are being imported, outermost first.
        self.calls: list[fx.Node] = []
        self._cleanup = cleanup
        #: The value of each `item()` of an argument, where it is not symbolic.
        self.known_items: dict[Var, float] = {}

    def run(self, module: fx.GraphModule, arguments: Sequence[Any]) -> Any:
        values: dict[fx.Node, Any] = {}
        remaining = iter(arguments)
        outer = self.line
        for node in module.graph.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            self._move_to(internals.source_line(node) or self.line)
            if node.op == "output":
                self._move_to(outer or self.line)
                return args[0]
            if node.op == "placeholder":
                values[node] = next(remaining)
            elif node.op == "get_attr":
                values[node] = self._attribute(operator.attrgetter(str(node.target))(module))
            else:
                self.calls.append(node)
                values[node] = self._call(node, args, dict(kwargs))
                self.calls.pop()
        raise Unsupported("the graph has no output")

    def _move_to(self, line: tuple[str, int] | None) -> None:
        if line and line != self.line:
            self.line, self.emitter.location = line, f"loc({quote(line[0])}:{line[1]}:0)"

    def _attribute(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value.requires_grad:
            raise Unsupported("the graph holds a tensor that requires grad")
        return self.recorder.stand_ins(self.recorder.var_of(value), set())[0]

    def _call(self, node: fx.Node, args: Any, kwargs: dict[str, Any]) -> Any:
        target: Any = node.target
        if node.op == "call_module":
            raise Unsupported(f"the graph calls the module {target}")
        if node.op == "call_method":
            if target == "item":
                return self._item(node, args[0])
            return self._record(lambda this, *a, **k: getattr(this, target)(*a, **k), args, kwargs)
        if isinstance(target, WholeFunction) and target.is_traceable:
            return self.whole_functions.apply(target.function, target.arguments(args))
        if isinstance(target, TracedHook):
            return self.hooks.add_traced(args[0], target.body, args[1:], self.run)
        if isinstance(target, OpaqueHook):
            return self.hooks.add_opaque(args[0], target.hook)
        if isinstance(target, Checkpoint):
            return self._checkpoint(args[0], args[1:])
        if target is torch.autograd.grad:
            self.hooks.note_grad(*args, **kwargs)
            return import_grad(self.emitter, node, self.grad_inputs, *args, **kwargs)
        if name := internals.higher_order_name(target):
            return self._higher_order(name, args, kwargs)
        if target is internals.SET_GRAD_ENABLED:
            self.enables_grad |= self.emitter.tracks_grad and args[0]
            # A region's own switches only say that it is not recorded for autograd.
            return target(*args) if self.emitter.tracks_grad else None
        if target is internals.ENTER_AUTOCAST:
            return self._enter_autocast(*args, **kwargs)
        if target is internals.EXIT_AUTOCAST:
            if not isinstance(args[0], contextlib.ExitStack):
                raise Unsupported("the graph leaves an autocast block that it did not enter")
            self.open_autocasts -= 1
            return args[0].close()
        if target in internals.TRACE_TIME_CALLS:
            return None
        if target is internals.SET_ATTENTION_BACKENDS:
            return self._cleanup.enter_context(sdpa_kernel(*args))
        if target in internals.SETTINGS or has_outside_state(node):
            raise Unsupported(f"{name_of(node)} has state outside the graph")
        return self._record(target, args, kwargs)

    def _enter_autocast(
        self, device: str, dtype: Any = None, enabled: bool = True, cache: Any = None
    ) -> Any:
        # A cached cast would carry a value from one region into another.
        block = self._cleanup.enter_context(contextlib.ExitStack())
        block.enter_context(torch.autocast(device, dtype, enabled, cache_enabled=False))
        self.open_autocasts += 1
        return block

    def _item(self, node: fx.Node, tensor: torch.Tensor) -> Any:
        """Dynamo passes a Python float that changes between calls as a tensor."""
        var, number = self.recorder.var_of(tensor), internals.example_value(node)
        if var in self.known_items:
            return self.known_items[var]
        if (
            var.memory.argument is None
            or var.memory.writes
            or not isinstance(number, torch.SymFloat)
        ):
            return self._record(torch.Tensor.item, (tensor,), {})
        self.emitter.floats[number.node.expr] = var
        self.emitter.syntax.symbols.define(number, f"arguments[{var.memory.argument}].item()")
        return number

    def _record(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        before = self.recorder.to_vars([args, kwargs])
        result, calls = self.recorder.record(function, *args, **kwargs)
        outputs = tensors_in(result)
        self.new_leaves += (
            (tensor, self.calls[0])
            for tensor in outputs
            if tensor.requires_grad and not self._is_argument(tensor) and tensor.is_leaf
        )
        if self._hides_a_function(calls, outputs):
            if any(call.written for call in calls):
                raise Unsupported(
                    "an operator with a backward of its own updates a tensor in place"
                )
            requiring_grad = {
                self.recorder.var_of(t) for t in tensors_in((args, kwargs)) if t.requires_grad
            }
            results = [
                self.functions.adopt(t, like(self.recorder.var_of(t)), vars_in(before), [])
                for t in outputs
            ]
            self.emitter.emit_with_recorded_backward(
                lambda a, k: function(*a, **k), before, requiring_grad, results
            )
        else:
            for call in calls:
                self.emitter.emit(call)
        return result

    def _hides_a_function(self, calls: list[Call], outputs: list[torch.Tensor]) -> bool:
        """Whether autograd gave history to what ran without it, as for a custom operator."""
        # Some of ATen's formulas update a temporary of their own under no_grad.
        recorded = {var for call in calls if call.grad_enabled for var in call.results}
        return (
            self.emitter.tracks_grad
            and torch.is_grad_enabled()
            and any(tensor.grad_fn for tensor in outputs)
            and any(
                call.requiring_grad
                and not call.grad_enabled
                and call.op is not torch.ops.aten.detach.default
                and not (call.written and recorded.issuperset(call.written))
                for call in calls
            )
        )

    def _is_argument(self, tensor: torch.Tensor) -> bool:
        var = self.recorder.var_of(tensor)
        if var.view:  # a view that is made under no_grad only looks like a leaf
            return tensor._is_view() and bool(var.view.requiring_grad)
        return var.memory.argument is not None

    def _higher_order(self, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if name == "autograd_function_apply":
            application = internals.FunctionApplication.parse(args, kwargs)
            return self.functions.apply(DynamoBody(application, self.run))
        if name == "invoke_subgraph":  # `torch.compiler.nested_compile_region`
            return self.run(args[0], args[2:])
        if name == "register_hook":
            return self.hooks.add_traced(args[0], args[1], args[2:], self.run)
        raise Unsupported(f"the graph calls the higher-order operator {name}")

    def _checkpoint(self, body: fx.GraphModule, arguments: Sequence[Any]) -> Any:
        block, recorder = self.emitter.block, self.recorder
        if block.recompute or not (self.emitter.tracks_grad and torch.is_grad_enabled()):
            return self.run(body, arguments)
        # Eager saves a checkpoint's inputs, and nothing of what is inside.
        saves = {memory: len(memory.saves) for memory in self.memories()}
        saves_before, updates_before = recorder.saves, len(recorder.updates)
        block.recompute = True
        result = self.run(body, arguments)
        block.recompute = False
        updates = [time for memory, time in recorder.updates[updates_before:] if memory in saves]
        if updates and recorder.saves > saves_before:
            raise Unsupported(REPEATS_UPDATES if updates[-1] < recorder.saves else SKIPS_UPDATES)
        for memory in self.memories():
            del memory.saves[saves.get(memory, 0) :]
        for tensor in tensors_in(arguments):
            recorder.note_saved(tensor)
        return result

    def memories(self) -> set[Memory]:
        return {self.recorder.var_of(tensor).memory for tensor in self.recorder.tensors()}
