"""Decides whether a hook is traced, called by the backward, or left to eager."""

from __future__ import annotations

from typing import Any

from . import record
from .constants import is_replaced, watch
from .decorators import is_opaque
from .dynamo_internals import Frame, Variable, has_hook_operator
from .inspection import NEEDS_PYTHON, Findings, Trait, inspect_hook
from .nodes import OpaqueHook, PythonHook, TracedHook


def _fixed_hook(frame: Frame, hook: Variable) -> Any:
    """The hook, if it existed before the call and is not replaced from one call to the next."""
    if not frame.origin(hook):
        hook = next(iter(frame.captures(hook)), hook)  # `opaque` was called in the frame
    if not (origin := frame.origin(hook)):
        return None
    value = frame.value(hook)
    if is_replaced((frame.line(), origin), getattr(value, "__self__", value)):
        return None
    frame.guard_identity(hook, "__self__" if hasattr(value, "__self__") else None)
    return value


def route_hook(frame: Frame, tensor: Variable, hook: Variable) -> Variable:
    """The result of `register_hook`, or None if the hook is Dynamo's to trace."""
    if frame.defers_hook(tensor):
        return None
    value = frame.value(hook)
    name = getattr(value, "__name__", "hook")
    opaque = is_opaque(value) and not frame.origin(tensor)
    if frame.origin(tensor):
        findings, reason = (
            Findings(),
            "is on an input that is then updated, differentiated by or aliased",
        )
        remedy = "Register it before the call."
    elif opaque:
        findings, reason = Findings(), "is made anew for each call"
        remedy = "To keep one compiled backward, define it once, outside the compiled function."
    else:
        findings = inspect_hook(value)
        reason = findings.reason(*NEEDS_PYTHON, Trait.GRAD_MODE) or ""
        remedy = "To keep one compiled backward, decorate it with @trace_mlir.opaque."
    can_add_node = frame.discards_result() and frame.requires_grad(tensor)
    if not reason:
        watch(frame, findings.constants, in_backward=True)
        if has_hook_operator() or frame.is_in_subgraph or not can_add_node:
            return None
        body, captures = frame.trace_hook(hook, tensor)
        return frame.call_for_effect(TracedHook(body), frame.proxy(tensor), *captures)
    if can_add_node:
        frame.note_python()
        if opaque and (fixed := _fixed_hook(frame, hook)):
            return frame.call_for_effect(OpaqueHook(fixed), frame.proxy(tensor))
        if not frame.is_in_subgraph:
            record.note(record.Kind.EAGER_HOOK, f"{name} {reason}", remedy, frame.line())
            attribute, state = frame.pass_later(hook)
            node = PythonHook(attribute, name, reads_layout=Trait.LAYOUT in findings.traits)
            return frame.call_for_effect(node, frame.proxy(tensor), state)
    frame.break_graph(
        f"The hook {name} must run in Python, and cannot be registered from the graph.",
        "Register it outside any checkpoint, on a tensor that requires grad, and discard its"
        " handle; or compile without fullgraph=True.",
    )
