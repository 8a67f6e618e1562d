"""Decides how each recorded call enters the trace, and emits it.

An operator that the compiler knows is imported as it is. Any other goes through PyTorch's
decompositions if that reaches only known ones, and is otherwise a library call. If it needs a
gradient, that is PyTorch's own backward, recorded.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

import sympy
import torch
from torch._ops import OpOverload

from .decomposition import decompose
from .errors import NotPolynomial, Unsupported
from .foreach import one_by_one
from .formulas import formula_for, has_eagers_gradient, has_flat_gradient
from .ir import Block, index_array, quote
from .native import NATIVE, is_mispredicted, is_native
from .overloads import base_name, batch_norm_arguments, functional_form, twin_of, written_operands
from .recorder import Recorder
from .regions import Application, like, store
from .symbols import constant_or_self
from .values import Call, Var, name_of, tensors_in, vars_in

aten = torch.ops.aten
#: For the operators that take a position along a dimension: where those two arguments are.
_POSITIONS = {
    "aten::slice.Tensor": (1, 2),
    "aten::select.int": (1, 2),
    "aten::slice_scatter": (2, 3),
}
_INTEGER_DIVISIONS = {
    name for name in NATIVE if re.match(r"aten::(div\..*_mode|floor_divide|fmod|remainder)", name)
}
_SCALAR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: functools.reduce(operator.add, terms),
    "Mul": lambda *factors: functools.reduce(operator.mul, factors),
    "Pow": torch.pow,
    "FloatPow": torch.pow,
    "IntTrueDiv": torch.div,
    "FloatTrueDiv": torch.div,
    "ToFloat": lambda x: x,
    "OpaqueUnaryFn_sqrt": torch.sqrt,
}
#: The most outputs of one operator for which a backward each is recorded.
_MAX_SHARES = 8


def _is_operand(argument: Any) -> bool:
    return isinstance(constant_or_self(argument), Var | torch.SymFloat)


def _is_random(call: Call) -> bool:
    return torch.Tag.nondeterministic_seeded in call.op.tags


class Emitter:
    """Adds calls to the current block."""

    def __init__(self, block: Block, recorder: Recorder, device: torch.device) -> None:
        self.block, self.recorder, self.device = block, recorder, device
        self.syntax = block.syntax
        self.location = "loc(unknown)"
        #: The input that holds each Python float that changes between calls.
        self.floats: dict[sympy.Symbol, Var] = {}

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        before, self.block = self.block, block
        try:
            yield
        finally:
            self.block = before

    @property
    def tracks_grad(self) -> bool:
        """Whether grad mode means anything here. A region is not recorded for autograd."""
        return self.block.parent is None

    def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a function on fake tensors, and emit what it does."""
        result, calls = self.recorder.record(function, *args, **kwargs)
        for call in calls:
            self.emit(call)
        return result

    def emit(self, call: Call) -> None:
        differentiable = self.tracks_grad and call.differentiable
        if differentiable and call.op is not aten.detach.default:
            for var in call.requiring_grad:
                var.used_with_grad = True
            for var in call.written:
                while var.view and var.view.op is not aten.detach.default:
                    var = var.view.arguments[0]
                var.has_own_history = True
        differentiable &= any(var.dtype.is_floating_point for var in (*call.results, *call.written))
        if "c10d" in call.op.namespace:
            raise Unsupported(f"{call.op} is a collective")
        if any(var.memory.hidden_aliases for var in call.written):
            raise Unsupported(
                f"{call.op} overwrites a tensor that a Function or an unknown view aliases"
            )
        # Eager's gradient of the update would go past that hook.
        if any(var.memory.has_hooked_view for var in call.written):
            raise Unsupported(f"{call.op} overwrites a tensor after a view of it got a hook")
        if differentiable and has_flat_gradient(call.op):
            call = self._with_flat_input(call)
        if (call.op.is_view and not is_native(call)) or torch.Tag.inplace_view in call.op.tags:
            self._emit_unknown_view(call)
        elif each := one_by_one(call.op):
            for result, value in zip(call.results, self._emit_as(call, each), strict=True):
                result.become(value)
        elif (
            self._emit_batch_norm(call)
            or (call.written and self._emit_through_functional_twin(call, differentiable))
            or self._emit_for_second_derivative(call)
        ):
            pass
        elif is_native(call) and not (differentiable and NATIVE[call.name].forward_only):
            self.emit_native(call)
        elif (not differentiable or has_eagers_gradient(call.op)) and (
            decomposed := decompose(self, call, differentiable)
        ):
            for step in decomposed:
                step()
        elif differentiable:
            self._emit_differentiable(call)
        else:
            self._emit_library_call(call)

    def _with_flat_input(self, call: Call) -> Call:
        given, *rest = call.arguments
        flat, name = like(given), self.block.use(given)
        text = f"with_edge {name}, {name} {{flat}} : {self.syntax.type(given)}"
        self.block.add([flat], text, self.location)
        requiring_grad = {flat if var is given else var for var in call.requiring_grad}
        return dataclasses.replace(call, arguments=[flat, *rest], requiring_grad=requiring_grad)

    def _emit_for_second_derivative(self, call: Call) -> bool:
        """In a user's backward, a formula that gives only eager's values gets eager's gradient."""
        if not self.block.is_backward or self.block.detach_is_alias:
            return False
        is_inexact = (
            NATIVE[call.name].forward_only
            if is_native(call)
            else formula_for(call.op) and not has_eagers_gradient(call.op)
        )
        floats = {var for var in vars_in(call.arguments) if var.dtype.is_floating_point}
        is_plain = not (call.written or _is_random(call) or "backward" in call.name)
        return bool(is_inexact and floats and is_plain) and self._record_backward(call, floats)

    def _record_backward(self, call: Call, requiring_grad: set[Var]) -> bool:
        """Emit it with PyTorch's formula for its gradient. False if that cannot be traced."""
        try:
            self.emit_with_recorded_backward(
                call.bind(), call.arguments, requiring_grad, call.results, is_builtin=True
            )
        except Exception as error:
            if isinstance(error, NotPolynomial) or call.written or _is_random(call):
                raise
            return False
        return True

    def _emit_batch_norm(self, call: Call) -> bool:
        arguments = batch_norm_arguments(call)
        if arguments is None:
            return False
        updated = [like(var) for var in call.written]
        op = aten._native_batch_norm_legit_functional if updated else aten.native_batch_norm
        plain = dataclasses.replace(
            call, op=op.default, arguments=arguments, results=[*call.results[:3], *updated]
        )
        if not is_native(plain):
            return False
        self.emit_native(plain)
        for value, target in zip(updated, call.written, strict=True):
            store(self.block, value, target, not self.tracks_grad, self.location)
        for workspace in call.results[3:]:
            self._add_call("aten", "aten::zeros", [], [workspace], lambda _: [])
        return True

    def _emit_differentiable(self, call: Call) -> None:
        if call.op is aten.embedding.default and call.arguments[4]:
            raise Unsupported("an embedding has a sparse gradient")
        if call.op._schema.is_mutable and not set(call.written).isdisjoint(call.requiring_grad):
            raise Unsupported(f"{call.op} updates a tensor that requires grad in place")
        if is_mispredicted(call) or not self._record_backward(call, call.requiring_grad):
            self._emit_library_call(call, differentiable=True)

    def rerun(self, call: Call, function: Callable[..., Any]) -> tuple[list[Var], list[Call]]:
        """Record a function of the call's arguments, under the call's grad mode."""
        arguments, _ = self.recorder.stand_ins(call.arguments, call.requiring_grad)
        with self.recorder.outside_forward(), torch.set_grad_enabled(call.grad_enabled):
            result, calls = self.recorder.record(function, *arguments)
        return vars_in(self.recorder.to_vars(result)), calls

    def _emit_as(self, call: Call, function: Callable[..., Any]) -> list[Var]:
        results, calls = self.rerun(call, function)
        for inner in calls:
            self.emit(inner)
        return results

    def _emit_unknown_view(self, call: Call) -> None:
        name, base = base_name(call.op), call.arguments[0]
        if call.op is aten._reshape_alias.default or (
            name == "as_strided_" and _restrides(base, call.results[0])
        ):
            return self.emit_native(call, aten.alias.default, [base])
        twin = twin_of(call.op, name.removesuffix("_") if name.endswith("_") else f"{name}_copy")
        if twin is None or "as_strided" in name or (name.endswith("_") and not twin.is_view):
            raise Unsupported(f"{call.op} depends on how a tensor lies in memory")
        if name.endswith("_"):
            call.op = twin
            return self.emit(call)
        base.memory.hidden_aliases.append(base.memory.writes)
        for result, copied in zip(call.results, self._emit_as(call, call.bind(twin)), strict=True):
            result.become(copied)

    def _emit_through_functional_twin(self, call: Call, differentiable: bool) -> bool:
        function = functional_form(call.op)
        if len(call.written) != 1 or function is None:
            return False
        (target,) = call.written
        (value,) = self._emit_as(call, lambda *arguments: function(*arguments).to(target.dtype))
        store(self.block, value, target, differentiable or not self.tracks_grad, self.location)
        return True

    def _scalar(self, expression: Any) -> torch.Tensor:
        """Compute a symbolic number as a tensor."""
        if expression in self.floats:
            return self.recorder.stand_ins(self.floats[expression], set())[0]  # type: ignore[no-any-return]
        if function := _SCALAR_FUNCTIONS.get(type(expression).__name__):
            return self.run(function, *map(self._scalar, expression.args))  # type: ignore[no-any-return]
        result = torch.empty((), dtype=torch.float64)
        var = self.recorder.bind(result, Var(result))
        if expression.is_number:
            number = self.syntax.constant(float(expression))
        elif expression.is_integer:
            number = f"#trace.size<{self.syntax.symbols.polynomial(expression)}>"
        else:
            raise NotPolynomial(f"the number {expression} cannot be computed in a kernel")
        self.block.add(
            [var], f'aten "aten::scalar_tensor"({number}) : () -> tensor<f64>', self.location
        )
        return result

    def _format(self, argument: Any, operands: list[Var]) -> str:
        if isinstance(argument, list | tuple):
            return f"[{', '.join([self._format(item, operands) for item in argument])}]"
        argument = constant_or_self(argument)
        if isinstance(argument, torch.SymBool):
            argument = bool(argument)
        if isinstance(argument, torch.SymFloat):
            argument = self.recorder.var_of(self._scalar(argument.node.expr))
        if not isinstance(argument, Var):
            return self.syntax.constant(argument)
        operands.append(argument)
        return self.block.use(argument)

    def _add_call(
        self,
        op: str,
        callee: str,
        arguments: list[Any],
        results: list[Var],
        attributes: Callable[[list[Var]], list[str]],
    ) -> None:
        operands: list[Var] = []
        text = self._format(arguments, operands)[1:-1]
        dictionary = ", ".join(attributes(operands) + self.block.marks())
        self.block.add(
            results,
            f"{op} {quote(callee)}({text}) {{{dictionary}}}"
            f" : ({self.syntax.types(operands)}) -> ({self.syntax.types(results)})",
            self.location,
        )

    def emit_native(
        self, call: Call, op: OpOverload[..., Any] | None = None, arguments: list[Any] | None = None
    ) -> None:
        name, arguments = name_of(op or call.op), list(arguments or call.arguments)
        if name in _POSITIONS:
            dim, start = _POSITIONS[name]
            arguments[start] = _from_front(arguments[start], arguments[0].sizes[arguments[dim]])
        if name in _INTEGER_DIVISIONS and not call.results[0].dtype.is_floating_point:
            self._check_divisor(call)
        if name == "aten::detach" and self.block.detach_is_alias:
            name = "aten::alias"
        no_grad = self.tracks_grad and call.requiring_grad and not call.grad_enabled
        self._add_call(
            "aten", name, arguments, call.results, lambda _: ["no_grad"] if no_grad else []
        )

    def _check_divisor(self, call: Call) -> None:
        """Eager raises an error on the CPU, and gives an arbitrary number on a GPU."""
        divisor = call.arguments[1]
        if self.device.type != "cpu":
            return
        if isinstance(divisor, Var):
            arguments = [divisor, "ZeroDivisionError"]
            self._add_call("aten", "aten::_assert_async.msg", arguments, [], lambda _: [])
        elif divisor == 0:
            raise Unsupported("the graph divides an integer by zero")

    def _emit_library_call(self, call: Call, differentiable: bool = False) -> None:
        for var in (*vars_in(call.arguments), *call.results):
            if var.device != self.device and var.sizes not in ((), (0,)):
                raise Unsupported(f"{call.op} runs on {var.device}, and the graph on {self.device}")
        updated = [like(var) for var in call.written]
        results = [*call.results, *updated]
        detached = self.tracks_grad and bool(call.requiring_grad) and not differentiable
        raw = [like(var) for var in results] if detached else results

        def attributes(operands: list[Var]) -> list[str]:
            found = [f"reason = {quote(_reason(call))}", *self.layout_attributes(operands, raw)]
            if _is_random(call) or not results:
                found.append("ordered")
            if call.written:
                found.append(f"mutated = {index_array(written_operands(call, _is_operand))}")
            return found

        self._add_call("library_call", call.name, call.arguments, raw, attributes)
        for result, value in zip(results, raw, strict=True) if detached else ():
            self.block.add(
                [result], f"detach {value.name} : {self.syntax.type(value)}", self.location
            )
        for value, target in zip(updated, call.written, strict=True):
            store(self.block, value, target, not self.tracks_grad, self.location)

    def layout_attributes(self, operands: list[Var], results: list[Var]) -> list[str]:
        return [
            f"{name}_strides = [{', '.join(map(self.syntax.strides, variables))}]"
            for name, variables in (("input", operands), ("output", results))
        ]

    def emit_with_recorded_backward(
        self,
        function: Callable[..., Any],
        arguments: list[Any],
        requiring_grad: set[Var],
        results: list[Var],
        is_builtin: bool = False,
    ) -> None:
        """Emit a function as a Function whose backward is what PyTorch's autograd does for it."""
        application = Application(self.block)
        stand_ins, tensors = self.recorder.stand_ins(arguments, requiring_grad)
        inputs = {var: tensor for var, tensor in tensors.items() if tensor.requires_grad}
        with self.recorder.outside_forward(), torch.enable_grad():
            with self.inside(application.forward):
                outputs = tensors_in(self.run(function, *stand_ins))
            variables = self.recorder.to_vars(outputs)
            application.cotangents = [like(var) for var in variables]
            constants = [index for index, output in enumerate(outputs) if not output.requires_grad]
            # A backward operator's own derivative knows how saved statistics depend on the input.
            application.backward.keeps_backward_operators = any(
                outputs[index].is_floating_point() for index in constants
            )
            application.backward.detach_is_alias = True
            application.skips_absent = is_builtin and len(outputs) <= _MAX_SHARES
            with self.inside(application.backward):
                application.gradients = self._record_gradients(
                    outputs, application.cotangents, inputs, application.skips_absent
                )
        values = application.finish(variables, constants, [], self.location)
        for result, value in zip(results, values, strict=True):
            result.become(value)

    def _record_gradients(
        self,
        outputs: list[torch.Tensor],
        cotangents: list[Var],
        inputs: dict[Var, torch.Tensor],
        apart: bool,
    ) -> dict[Var, Var]:
        for cotangent in cotangents:
            self.block.define(cotangent)
        given, _ = self.recorder.stand_ins(cotangents, set())
        pairs = [(y, dy) for y, dy in zip(outputs, given, strict=True) if y.requires_grad]
        # A formula skips the outputs that have no cotangent, where zeros could give NaN. So each
        # output's share is recorded apart, to be left out if need be.
        terms: dict[Var, list[Var]] = {}

        def record(share: list[tuple[torch.Tensor, torch.Tensor]]) -> bool:
            ys, dys = zip(*share, strict=True)
            # With create_graph, PyTorch picks formulas that can be differentiated again.
            options = {"allow_unused": True, "create_graph": apart}
            found = self.run(torch.autograd.grad, ys, list(inputs.values()), dys, **options)
            for var, gradient in zip(inputs, found, strict=True):
                if gradient is not None:
                    terms.setdefault(var, []).append(self.recorder.var_of(gradient))
            return bool(tensors_in(found))

        # Some formulas use two cotangents only together.
        if together := [pair for pair in pairs if not (apart and record([pair]))]:
            record(together)
        gradients = {var: like(var) for var in terms}
        for var, total in gradients.items():
            self.block.add(
                [total],
                f"accumulate {self.block.uses(terms[var])} : {self.syntax.type(var)}",
                self.location,
            )
        return gradients


def _restrides(base: Var, view: Var) -> bool:
    """Whether a view differs from its base only in strides that no element depends on."""
    return (base.sizes, base.offset) == (view.sizes, view.offset) and all(
        size == 1 or a == b
        for size, a, b in zip(base.sizes, base.strides, view.strides, strict=True)
    )


def _from_front(position: Any, size: Any) -> Any:
    if position is None or position >= 0:
        return position
    return position + size if position + size >= 0 else 0


def _reason(call: Call) -> str:
    if call.op.namespace != "aten":
        return "it is a custom operator"
    return "it is random" if _is_random(call) else "the compiler has no kernel for it"
