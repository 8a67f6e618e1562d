"""Decides who traces a Function: Dynamo, Trace, or nobody.

Dynamo traces a backward once, ahead of time, with grad off and on made-up gradients. Where that
copy could differ from the Python, the call enters the graph whole instead.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch.autograd import Function

from . import dynamo_internals as dynamo
from . import record
from . import torch_internals as internals
from .constants import watch
from .decorators import is_marked
from .dynamo_internals import Frame, Variable
from .errors import Unsupported
from .inspection import NEEDS_PYTHON, Findings, Trait, inspect_function
from .kinds import has_setup_context, is_code, is_immutable, signature_of
from .nodes import Operand, WholeFunction, fill
from .record import Kind
from .rehearsal import rehearse
from .snapshot import Snapshot, would_be_seen
from .values import leaves

_LIST_UPDATES = {"append", "extend", "insert", "pop", "remove", "clear"}
_REMEDY = (
    "To fuse it, have both directions use only the arguments, the gradients, and the tensors and"
    " numbers that the forward puts on ctx."
)


def misjudged_state(frame: Frame) -> bool:
    """Whether the frame read what a forward in its graph changes, and so took the old value.

    If so, such forwards break the graph when the frame is traced again.
    """
    changes = frame.notes.get("changes")
    if changes and would_be_seen(changes, frame.values_read):
        frame.mistakes.add("state")
        return True
    return False


def _why_backward_needs_python(forward: Findings, backward: Findings) -> str | None:
    reason = backward.reason(*NEEDS_PYTHON) or forward.reason(Trait.ABSENT)
    if (
        not reason
        and (names := sorted(backward.loaded & forward.stored))
        and forward.can_pass_on_state
    ):
        return f"may reach a mutable object through ctx (`{names[0]}`)"
    return reason


class _FunctionCall:
    """One `apply`."""

    def __init__(self, frame: Frame, function: type[Function], args: Sequence[Variable]) -> None:
        self.frame, self.function, self.args = frame, function, args
        self.forward, self.backward = inspect_function(function, [frame.value(x) for x in args])
        self.operands: list[torch.fx.Proxy] = []
        #: Why Trace cannot trace it either.
        self.obstacle: str | None = None

    def route(self) -> Variable:
        function, forward, backward = self.function, self.forward, self.backward
        needs_grad = torch.is_grad_enabled() and any(map(self.frame.requires_grad, self.args))
        late = _why_backward_needs_python(forward, backward) if needs_grad else None
        dynamo_is_right = not (
            late
            or function.jvp is not Function.jvp
            or (needs_grad and self._repeats_a_tensor())
            or forward.reason(Trait.COLLECTIVE, Trait.ENGINE)
            or (needs_grad and Trait.GRAD_MODE in backward.traits)
            or (needs_grad and Trait.DIRTY in forward.traits and not dynamo.marks_dirty_reliably())
        )
        if needs_grad and not late:
            watch(self.frame, backward.constants, in_backward=True)
        # Dynamo loses that mark from an input that the forward returns.
        may_mark_input = needs_grad and "mark_non_differentiable" in forward.loaded
        if dynamo_is_right and not (is_marked(function) or may_mark_input):
            return None
        if early := forward.reason(Trait.COLLECTIVE, Trait.STATE, Trait.OBJECT, Trait.TENSOR):
            self.obstacle = f"its forward {early}"
        if needs_grad and (late := late or backward.reason(Trait.TENSOR)):
            self.obstacle = f"its backward {late}"
        try:
            return self._add_whole(needs_grad)
        except Unsupported as error:
            return None if dynamo_is_right else self._break_graph(str(error))

    def _repeats_a_tensor(self) -> bool:
        """Dynamo breaks the graph at that, or in PyTorch 2.11 keeps only one of its gradients."""
        proxies = [self.frame.proxy(x) for x in self.args if self.frame.requires_grad(x)]
        nodes = [proxy.node for proxy in proxies if proxy is not None]
        return len(set(nodes)) < len(nodes)

    def _template(self, variable: Variable) -> Any:
        frame, value = self.frame, self.frame.value(variable)
        is_object = not (is_immutable(value) or isinstance(value, tuple | torch.Tensor))
        if is_object and not frame.origin(variable):
            raise Unsupported("it takes an object that is made inside the compiled function")
        if is_object and is_code(value) and not self.obstacle:
            frame.guard_identity(variable, "__self__" if inspect.ismethod(value) else None)
            return value
        if is_object and frame.is_in_subgraph:
            raise Unsupported("it takes a Python object inside a checkpoint or another Function")
        if (
            proxy := frame.pass_object(variable) if is_object else frame.proxy(variable)
        ) is not None:
            self.operands.append(proxy)
            return Operand()
        if (items := frame.items(variable)) is None and not isinstance(value, tuple):
            return frame.constant(variable)
        kind = frame.python_type(variable)
        if items is None or kind not in (list, tuple, torch.Size):
            raise Unsupported(f"it takes a {kind.__name__}")
        if kind is list and (self.forward.loaded | self.backward.loaded) & _LIST_UPDATES:
            raise Unsupported("it may change a list that is made inside the compiled function")
        parts = [self._template(item) for item in items]
        if kind is torch.Size and any(isinstance(part, Operand) for part in parts):
            return tuple(parts)
        return kind(parts)

    def _add_whole(self, needs_grad: bool) -> Variable:
        frame, state = self.frame, Snapshot(self.forward.objects)
        if Trait.STATE in self.forward.traits and (
            state.holds_any(frame.pending_writes())
            or (state.holds_globals() and frame.changes_globals())
        ):
            raise Unsupported("its forward reads what the compiled function has just changed")
        if effect := self.forward.reason(Trait.EFFECT):
            raise Unsupported(f"its forward {effect}")
        template = [self._template(argument) for argument in self.args]
        self._rehearse(template, state, needs_grad)
        node = WholeFunction(self.function, template, not self.obstacle, self.forward.objects)
        if self.obstacle:
            frame.note_python()
            reason = f"{self.function.__name__}: {self.obstacle}"
            record.note(Kind.EAGER_FUNCTION, reason, _REMEDY, frame.line())
        else:
            watch(frame, self.forward.constants, in_backward=False)
        node.reads_layout = needs_grad and Trait.LAYOUT in self.backward.traits
        return frame.call(node, *self.operands)

    def _rehearse(self, template: list[Any], state: Snapshot, needs_grad: bool) -> None:
        """Try the Function out, once for each signature in the graph."""
        examples = [internals.example_value(operand.node) for operand in self.operands]
        arguments = fill(template, iter(examples))
        key = (self.function, needs_grad, *map(signature_of, leaves(arguments)))
        if key not in self.frame.notes:
            with_backward = needs_grad and not self.obstacle
            outcome = rehearse(self.function, arguments, self.frame.fake_mode, with_backward)
            self.frame.notes[key] = (*outcome, state.restore())
        forward_problem, backward_problem, changes = self.frame.notes[key]
        if forward_problem:
            raise Unsupported(f"its forward {forward_problem}")
        if changes and not is_marked(self.function):
            raise Unsupported("its forward changes Python state")
        if changes and "state" in self.frame.mistakes:
            raise Unsupported("its forward changes state that the compiled function reads")
        self.frame.notes.setdefault("changes", []).extend(changes)
        if backward_problem:
            self.obstacle = f"its backward {backward_problem}"

    def _break_graph(self, why: str) -> NoReturn:
        name = self.function.__name__
        remedy = "Compile without fullgraph=True, or apply it outside the compiled function."
        if "changes Python state" in why:
            remedy = (
                f"Decorate {name} with @trace_mlir.function, or compile without fullgraph=True."
            )
        record.note(Kind.EAGER_FUNCTION, f"{name}: {why}", remedy, self.frame.line())
        self.frame.break_graph(f"{name} cannot be part of the graph, because {why}.", remedy)


def route_function(
    frame: Frame, function: type[Function], args: Sequence[Variable], kwargs: dict[str, Variable]
) -> Variable:
    """The result of the call, or None if it is Dynamo's to trace."""
    if kwargs:
        given = len(args) + (not has_setup_context(function))
        names = list(inspect.signature(function.forward).parameters)[given:][: len(kwargs)]
        if set(names) != set(kwargs):  # Dynamo reports that
            return None
        args = [*args, *(kwargs[name] for name in names)]
    return _FunctionCall(frame, function, args).route()
