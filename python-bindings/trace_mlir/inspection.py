"""Reads the bytecode of a forward, a backward or a hook, for what a traced copy would lose.

It errs one way: whatever it cannot account for is Python state, which costs only speed.
"""

from __future__ import annotations

import builtins
import dis
import enum
import functools
import inspect
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.autograd import Function

from .constants import Constant, is_replaced
from .kinds import (
    Global,
    backward_of,
    has_lasting_effects,
    has_setup_context,
    is_bound_apply,
    is_code,
    is_frozen,
    is_immutable,
    is_library,
    is_pure,
    module_name,
)
from .variables import cell_is_settled, global_is_constant


class Trait(enum.Enum):
    STATE = "uses Python state"
    #: It stores a mutable object on `ctx`, or gets one as an argument.
    OBJECT = "holds a Python object"
    TENSOR = "reads a tensor that it is not given"
    COLLECTIVE = "communicates"
    ENGINE = "runs autograd itself"
    LAYOUT = "asks about a tensor's layout"
    ABSENT = "can get None for a gradient"
    GRAD_MODE = "changes what autograd records"
    DIRTY = "updates an input in place"
    EFFECT = "has an effect that cannot be undone"


#: What only the Python of a backward or a hook, run by the engine, gets right.
NEEDS_PYTHON = (Trait.COLLECTIVE, Trait.ENGINE, Trait.LAYOUT, Trait.STATE)
_NAMED_TRAITS = {
    **dict.fromkeys(("is_contiguous", "stride", "storage_offset", "dim_order"), Trait.LAYOUT),
    **dict.fromkeys(("data_ptr", "untyped_storage", "as_strided", "_base"), Trait.LAYOUT),
    **dict.fromkeys(("grad", "grad_fn", "_version", "register_hook"), Trait.STATE),
    **dict.fromkeys(("set_", "record_stream", "numpy"), Trait.STATE),
    "backward": Trait.ENGINE,
    "set_materialize_grads": Trait.ABSENT,
    "mark_dirty": Trait.DIRTY,
}
_LIBRARY_TRAITS = {
    **dict.fromkeys(("no_grad", "enable_grad", "set_grad_enabled"), Trait.GRAD_MODE),
    **dict.fromkeys(("inference_mode", "trace_wrapped"), Trait.GRAD_MODE),
    **dict.fromkeys(("grad", "backward", "is_grad_enabled", "checkpoint"), Trait.ENGINE),
    **dict.fromkeys(("print", "open", "input", "eval", "exec", "globals", "vars"), Trait.STATE),
    **dict.fromkeys(("getattr", "hasattr", "setattr", "delattr", "id", "super"), Trait.STATE),
    **dict.fromkeys(("manual_seed", "seed", "set_rng_state", "get_rng_state"), Trait.STATE),
    **dict.fromkeys(("fork_rng", "save", "load", "Generator"), Trait.STATE),
}
#: The attributes of what a function computes with. Any other is one that Python code added.
_VALUE_ATTRIBUTES = {
    *("saved_tensors", "needs_input_grad", "save_for_backward", "save_for_forward"),
    *("mark_non_differentiable", "set_output_grad_dtype"),
    *(
        name
        for kind in (torch.Tensor, torch.Size, torch.dtype, torch.device, torch.finfo, torch.iinfo)
        for name in dir(kind)
    ),
    *(name for kind in (int, float, str, list, dict) for name in dir(kind)),
} - {"__dict__"}
_MAX_FUNCTIONS = 200
_MISSING = object()


@dataclass
class Findings:
    #: With the first thing that showed each.
    traits: dict[Trait, str] = field(default_factory=dict)
    #: The mutable objects that the code reaches.
    objects: list[Any] = field(default_factory=list)
    #: The globals and the functions that were taken for constants.
    constants: list[Constant] = field(default_factory=list)
    #: The attributes that it sets on `ctx`, and those that it reads from there.
    stored: set[str] = field(default_factory=set)
    loaded: set[str] = field(default_factory=set)
    #: Whether it has a mutable object itself in hand, rather than a value read from one.
    handles_object: bool = False
    #: Whether it makes or keeps a function, which could read state later.
    handles_code: bool = False

    @property
    def can_pass_on_state(self) -> bool:
        return self.handles_object or (self.handles_code and Trait.STATE in self.traits)

    def note(self, trait: Trait, evidence: str) -> None:
        self.traits.setdefault(trait, evidence)

    def reason(self, *traits: Trait) -> str | None:
        found = (f"{t.value} (`{self.traits[t]}`)" for t in traits if t in self.traits)
        return next(found, None)


class _Step(NamedTuple):
    #: An opcode's name, without the variants that differ between Python's versions.
    kind: str
    name: Any


@functools.lru_cache(maxsize=1024)
def _steps(code: types.CodeType) -> list[_Step]:
    """The code's instructions, then those of the functions that it defines."""
    steps = []
    for instruction in dis.get_instructions(code):
        kind, value = instruction.opname, instruction.argval
        if "LOAD_FAST" in kind:
            names = value if isinstance(value, tuple) else (value,)
            steps += [_Step("LOAD_FAST", name) for name in names[kind.startswith("STORE") :]]
        elif kind not in ("EXTENDED_ARG", "NOP"):
            steps.append(_Step(kind.replace("METHOD", "ATTR").replace("DELETE", "STORE"), value))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            steps += _steps(constant)
    return steps


class _Reader:
    def __init__(self) -> None:
        self.findings = Findings()
        self._seen: dict[tuple[int, ...], Any] = {}
        self._in_forward = False

    def read_forward(self, function: type[Function], arguments: Sequence[Any] = ()) -> None:
        before, self._in_forward = self._in_forward, True
        self._assume_method(function, "forward")
        if has_setup_context(function):
            self._assume_method(function, "setup_context")
            self.read(function.forward, arguments)
            self.read(
                function.setup_context, [_MISSING, tuple(x for x in arguments if x is not _MISSING)]
            )
        else:
            self.read(function.forward, [_MISSING, *arguments])
        self._in_forward = before

    def read_backward(self, function: type[Function]) -> None:
        backward = backward_of(function)
        self._assume_method(function, "backward" if backward is function.backward else "vjp")
        self.read(backward)

    def read(self, function: Any, arguments: Sequence[Any] = ()) -> None:
        """Read a callable, which is given `arguments` as far as those are known."""
        if isinstance(function, functools.partial):
            self.use((*function.args, *function.keywords.values()), "functools.partial")
            self.read(function.func)
        elif is_bound_apply(function):
            self.use(function.__self__, function.__self__.__name__)
            if not self._in_forward:  # an `apply` that is bound already cannot be redirected
                self.findings.note(Trait.STATE, f"{function.__self__.__name__}.apply")
        elif isinstance(function, types.MethodType):
            if is_library(function.__func__):
                self.use(function.__self__, function.__name__)
            self.read(function.__func__, [function.__self__, *arguments])
        elif is_library(function) or not isinstance(function, types.FunctionType):
            self._read_foreign(function, arguments)
        elif self._is_new(function, *arguments[:1]):
            self._read_code(function, arguments)

    def _is_new(self, *values: Any) -> bool:
        key = tuple(map(id, values))
        if len(self._seen) == _MAX_FUNCTIONS:
            self.findings.note(Trait.STATE, "more functions than are read")
        elif key not in self._seen:
            self._seen[key] = values
            return True
        return False

    def _read_foreign(self, value: Any, arguments: Sequence[Any]) -> None:
        module, name = module_name(value), getattr(value, "__name__", type(value).__name__)
        wrapped = getattr(value, "__wrapped__", None)
        owner = getattr(value, "__self__", None)
        if has_lasting_effects(value):
            self.findings.note(Trait.EFFECT, name)
        if module.startswith("torch.distributed") or "c10d" in module:
            self.findings.note(Trait.COLLECTIVE, name)
        elif module.startswith("torch") and wrapped and not is_library(inspect.unwrap(value)):
            if not module.startswith(("torch.amp", "torch.cuda.amp")):
                self.findings.note(Trait.GRAD_MODE, module.rpartition(".")[2])
            self.read(wrapped, arguments)
        elif not is_code(value):
            self._note_object(value, name)
        elif not isinstance(owner, types.ModuleType | type | None):
            self.use(owner, name)
        elif not is_pure(value):
            self._note_object(value, name)
        elif trait := _LIBRARY_TRAITS.get(name) or _NAMED_TRAITS.get(name):
            self.findings.note(trait, name)
        elif "autocast_" in name and not self._in_forward:  # it is traced under the forward's
            self.findings.note(Trait.STATE, name)

    def _note_object(self, value: Any, name: str, trait: Trait = Trait.STATE) -> None:
        self.findings.note(trait, name)
        self.findings.objects.append(value)
        if has_lasting_effects(value):
            self.findings.note(Trait.EFFECT, name)

    def _assume(self, namespace: Mapping[str, Any], name: str, owner: str) -> bool:
        """Take it for a constant, unless it has been seen to change."""
        is_constant = not is_replaced((owner, name), namespace[name])
        if is_constant:
            self.findings.constants.append(Constant(namespace, name, namespace[name], owner))
        return is_constant

    def _assume_method(self, holder: Any, name: str) -> None:
        """The same for a function of a module, a class or an object."""
        kind = holder if isinstance(holder, type) else type(holder)
        for owner in [holder] if isinstance(holder, types.ModuleType) else kind.__mro__:
            if name in vars(owner):
                if not self._assume(vars(owner), name, owner.__name__):
                    self._note_object(owner, f"{owner.__name__}.{name}")
                return

    def use(self, value: Any, name: str, trait: Trait = Trait.STATE) -> None:
        """Note that the code may do anything with the value."""
        if isinstance(value, torch.Tensor):
            self.findings.note(Trait.TENSOR, name)
        elif isinstance(value, tuple | frozenset):
            for item in value:
                self.use(item, name, trait)
        elif isinstance(value, type) and issubclass(value, Function):
            self.findings.note(Trait.GRAD_MODE, name)
            if self._is_new(value):
                self.read_forward(value)
                self.read_backward(value)
        elif is_code(value):
            self.findings.handles_code |= trait is Trait.OBJECT
            self.read(value)
        elif not is_immutable(value):
            self.findings.handles_object = True
            self._note_object(value, name, trait)

    def _read_code(self, function: types.FunctionType, arguments: Sequence[Any]) -> None:
        code, findings = function.__code__, self.findings
        parameters = code.co_varnames[: code.co_argcount]
        known = dict(zip(parameters, arguments, strict=False))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        # A forward's first parameter is its context, whatever its name.
        contexts = ["ctx", *(name for name in parameters[:1] if known.get(name) is _MISSING)]
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self.use((*defaults, *arguments[len(parameters) :]), function.__name__)
        steps, position = _steps(code), 0
        while position < len(steps):
            kind, name = steps[position]
            position += 1
            value = _MISSING
            if kind == "LOAD_GLOBAL":
                value = self._load_global(function, name)
            elif kind == "LOAD_DEREF" and name in cells:
                value = self._load_cell(code, name, cells[name])
            elif kind in ("LOAD_FAST", "LOAD_DEREF"):
                value = known.get(name, _MISSING)
            elif kind == "LOAD_ATTR" and name in _NAMED_TRAITS:
                findings.note(_NAMED_TRAITS[name], name)
            elif kind == "LOAD_ATTR":
                findings.loaded.add(name)
            elif kind == "STORE_ATTR" and self._in_forward and steps[position - 2].name in contexts:
                findings.stored.add(name)
            elif kind == "LOAD_CONST" and isinstance(name, types.CodeType):
                findings.handles_code |= not name.co_name.endswith(("comp>", "expr>"))
            elif kind == "STORE_GLOBAL":
                self._note_object(Global(function.__globals__, name), name)
            elif kind == "STORE_DEREF" and name in cells:
                self._note_object(cells[name], name)
            elif kind in ("STORE_ATTR", "IMPORT_NAME"):
                findings.note(Trait.STATE, name)
            if value is _MISSING:
                continue
            while steps[position].kind == "LOAD_ATTR" and not isinstance(value, torch.Tensor):
                name = f"{name}.{steps[position].name}"
                value = self._load_attribute(value, steps[position].name, name)
                position += 1
            only_kept = (
                steps[position].name in contexts and steps[position + 1].kind == "STORE_ATTR"
            )
            self.use(value, name, Trait.OBJECT if only_kept else Trait.STATE)

    def _load_global(self, function: types.FunctionType, name: str) -> Any:
        namespace = function.__globals__
        if name not in namespace:
            return getattr(builtins, name, object())
        value = namespace[name]
        is_data = is_frozen(value) or isinstance(value, frozenset | torch.Tensor)
        if is_data or (is_code(value) and not isinstance(value, types.ModuleType)):
            may_be_constant = not is_data or global_is_constant(function.__code__, name)
            if not (may_be_constant and self._assume(namespace, name, module_name(function))):
                self._note_object(Global(namespace, name), name)
        return value

    def _load_cell(self, code: types.CodeType, name: str, cell: types.CellType) -> Any:
        try:
            value = cell.cell_contents
        except ValueError:  # it is bound later
            return object()
        if not isinstance(value, type | types.ModuleType):
            settled = cell_is_settled(code, name)
            if not (is_code(value) if settled is None else settled):
                self._note_object(cell, name)
        return value

    def _load_attribute(self, owner: Any, attribute: str, name: str) -> Any:
        if is_frozen(owner) or (is_code(owner) and is_library(owner)):
            value = getattr(owner, attribute, None)
            if is_code(owner) and not is_code(value) and not is_pure(owner):
                self.findings.note(Trait.STATE, name)
            return value
        # Looking the attribute up in the ordinary way could run the user's code.
        value = inspect.getattr_static(owner, attribute, None)
        if value is inspect.getattr_static(Function, "apply"):
            return owner
        in_instance = not is_code(owner) and attribute in getattr(owner, "__dict__", ())
        if isinstance(value, types.FunctionType | staticmethod | classmethod) and not in_instance:
            method = getattr(owner, attribute)
            if not is_library(getattr(method, "__func__", method)) or is_code(owner):
                self._assume_method(owner, attribute)
                return method
        if isinstance(owner, types.ModuleType) and is_code(value):
            self._assume_method(owner, attribute)
        else:
            self._note_object(owner, name)
        return value


def _account_for_attributes(findings: Findings, on_context: set[str]) -> None:
    for name in sorted(findings.loaded - _VALUE_ATTRIBUTES - on_context - findings.stored):
        findings.note(Trait.STATE, name)


def _without_tensors(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_without_tensors, value))
    return None if isinstance(value, torch.Tensor) else value


def inspect_hook(hook: Any) -> Findings:
    reader = _Reader()
    reader.read(hook)
    _account_for_attributes(reader.findings, set())
    return reader.findings


def inspect_function(
    function: type[Function], arguments: Sequence[Any]
) -> tuple[Findings, Findings]:
    """The findings of the forward and of the backward."""
    forward, backward = _Reader(), _Reader()
    known = [_MISSING if isinstance(x, torch.Tensor) else _without_tensors(x) for x in arguments]
    forward.read_forward(function, known)
    for argument in known:
        if not (argument is _MISSING or is_immutable(argument) or is_code(argument)):
            forward.findings.note(Trait.OBJECT, type(argument).__name__)
    backward.read_backward(function)
    on_context = forward.findings.stored
    for reader in (forward, backward):
        _account_for_attributes(reader.findings, on_context)
    return forward.findings, backward.findings
