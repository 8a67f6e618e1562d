"""Records the ATen calls that Python code makes on fake tensors."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.autograd.graph import increment_version, saved_tensors_hooks

from .errors import Unsupported
from .torch_internals import FakeTensor, TorchDispatchMode, autocast_suspended
from .values import Call, Memory, Var, map_leaves, tensors_in, vars_in

aten = torch.ops.aten


def _aliases_first_argument(op: OpOverload[..., Any]) -> bool:
    if op in (
        aten._unsafe_view.default,
        aten.unsafe_split.Tensor,
        aten.unsafe_split_with_sizes.default,
    ):
        return True
    return op.is_view or torch.Tag.inplace_view in op.tags


def _updated_statistics(op: OpOverload[..., Any], named: dict[str, Any]) -> list[Var]:
    """Batch norms update their running statistics, although most of their schemas do not say so."""
    if "backward" in op._schema.name or "no_" in op._schema.name or not named.get("training", True):
        return []
    return vars_in([named.get("running_mean"), named.get("running_var")])


class Recorder(TorchDispatchMode):
    """Tracks which `Var` each fake tensor is, and collects calls until they are taken."""

    def __init__(self, add_constant: Callable[[torch.Tensor], Var]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._add_constant = add_constant
        self._vars: dict[int, tuple[torch.Tensor, Var]] = {}
        self._calls: list[Call] | None = None
        self._in_forward = True
        self._saved: list[torch.Tensor] = []
        #: How many tensors eager has saved so far.
        self.saves = 0
        #: Each memory that the forward has updated, with that number at the time.
        self.updates: list[tuple[Memory, int]] = []

    def bind(self, tensor: torch.Tensor, var: Var) -> Var:
        self._vars[id(tensor)] = tensor, var
        return var

    def var_of(self, tensor: torch.Tensor) -> Var:
        if id(tensor) in self._vars:
            return self._vars[id(tensor)][1]
        if isinstance(tensor, FakeTensor):
            raise Unsupported("the graph uses a tensor that it neither takes nor computes")
        return self.bind(tensor, self._add_constant(tensor))

    def to_vars(self, tree: Any) -> Any:
        return map_leaves(lambda x: self.var_of(x) if isinstance(x, torch.Tensor) else x, tree)

    def tensors(self) -> list[torch.Tensor]:
        return [tensor for tensor, _ in self._vars.values()]

    def note_saved(self, tensor: torch.Tensor) -> None:
        """Eager would save this."""
        self._saved.append(tensor)
        self.saves += self._in_forward
        if self._in_forward and id(tensor) in self._vars:
            memory = self.var_of(tensor).memory
            memory.saves.append(memory.writes)

    def noting_saves(self, unpack: Callable[[Any], Any]) -> saved_tensors_hooks:
        """`unpack` gets a weak reference to the tensor."""
        # A node keeps its hooks and what they pack where Python's collector cannot find a cycle.
        recorder = weakref.proxy(self)

        def pack(tensor: torch.Tensor) -> weakref.ref[torch.Tensor]:
            recorder.note_saved(tensor)
            return weakref.ref(tensor)

        return saved_tensors_hooks(pack, unpack)

    @contextlib.contextmanager
    def outside_forward(self) -> Iterator[None]:
        """What runs here is not the user's forward, so its saves and writes are not counted."""
        before, self._in_forward = self._in_forward, False
        try:
            with autocast_suspended(), self.noting_saves(lambda saved: saved()):
                yield
        finally:
            self._in_forward = before

    def record(
        self, function: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> tuple[Any, list[Call]]:
        calls = self._calls = []
        try:
            with self:
                return function(*args, **kwargs), calls
        finally:
            self._calls = None

    def stand_ins(self, tree: Any, requiring_grad: set[Var]) -> tuple[Any, dict[Var, torch.Tensor]]:
        """The tree with a new leaf tensor for each `Var`, and those tensors."""
        tensors = {}
        for var in dict.fromkeys(vars_in(tree)):
            tensors[var] = torch.empty_strided(
                var.sizes, var.strides, dtype=var.dtype, device=var.device
            )
            self.bind(tensors[var].requires_grad_(var in requiring_grad), var)
        return map_leaves(lambda x: tensors[x] if isinstance(x, Var) else x, tree), tensors

    def __torch_dispatch__(
        self, op: OpOverload[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim" or self._calls is None:
            return op(*args, **kwargs)
        if op is aten._local_scalar_dense.default and getattr(args[0], "constant", None) is None:
            raise Unsupported("the graph reads a tensor's value into Python")
        parameters = op._schema.arguments
        given = [
            args[index]
            if index < len(args)
            else kwargs.get(parameter.name, parameter.default_value)
            for index, parameter in enumerate(parameters)
        ]
        arguments = self.to_vars(given)
        requiring_grad = {
            self.var_of(tensor) for tensor in tensors_in(given) if tensor.requires_grad
        }
        call = Call(op, arguments, torch.is_grad_enabled(), requiring_grad)
        result = op(*args, **kwargs)
        outputs = tensors_in(result)
        if _aliases_first_argument(op):
            self._note_views(call, outputs)
        else:
            self._note_writes(call, given)
            inputs = {id(tensor) for tensor in tensors_in(given)}
            call.results = [Var(tensor) for tensor in outputs]
            for tensor, var in zip(outputs, call.results, strict=True):
                if id(tensor) not in inputs:
                    self.bind(tensor, var)
                elif not call.written:
                    raise Unsupported(f"{op} returns one of its arguments")
        if outputs or call.written or not op._schema.returns:
            self._calls.append(call)
        return result

    def _note_views(self, call: Call, outputs: list[torch.Tensor]) -> None:
        base = call.arguments[0]
        if call.op is aten.lift_fresh.default:  # a literal is new memory at each call
            call.op, call.arguments = aten.clone.default, [base, None]
            call.results = [self.bind(outputs[0], Var(outputs[0]))]
            return
        if (
            torch.Tag.inplace_view in call.op.tags
            and base.memory.argument is not None
            and not base.view
        ):
            raise Unsupported(f"{call.op} changes an input's sizes or history")
        for tensor in outputs:
            call.results.append(self.bind(tensor, Var(tensor, base.memory)))
            call.results[-1].view = call

    def _note_writes(self, call: Call, given: list[Any]) -> None:
        parameters = call.op._schema.arguments
        for parameter, argument, value in zip(parameters, call.arguments, given, strict=True):
            if parameter.alias_info is None or not parameter.alias_info.is_write:
                continue
            for var, tensor in zip(vars_in(argument), tensors_in(value), strict=True):
                if tuple(tensor.shape) != var.sizes:
                    raise Unsupported(f"{call.op} resizes a tensor")
                call.written.append(var)
                if "_foreach_" in call.name:  # only their real kernels count the change
                    increment_version(tensor)
                # Eager saves a batch norm's statistics, but does not count this as a change.
                if self._in_forward and not parameter.name.startswith("running_"):
                    var.memory.writes += 1
        if not call.written:
            named = {
                p.name: argument for p, argument in zip(parameters, call.arguments, strict=True)
            }
            call.written = _updated_statistics(call.op, named)
        if self._in_forward:
            self.updates += ((var.memory, self.saves) for var in call.written)
