"""Every private name of Dynamo that Trace uses: where it listens in, and what it can do there.

The patches act only while Dynamo traces a frame for a backend that `intercept` is told to serve.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import traceback
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

import torch
from torch._dynamo import compiled_autograd, config, convert_frame, exc, guards
from torch._dynamo import variables as _variables
from torch._dynamo.source import AttrSource, GlobalStateSource
from torch._dynamo.symbolic_convert import InstructionTranslator, InstructionTranslatorBase
from torch._dynamo.types import ConvertFrameReturn
from torch._dynamo.variables.builder import GraphArg, wrap_fx_proxy
from torch._functorch.autograd_function import autograd_function_apply
from torch.fx.experimental._backward_state import BackwardState

from .record import timing
from .torch_internals import example_value, user_line, version_of

#: Where compiled autograd keeps the backward formulas of the nodes that it captures.
CAPTURED_BACKWARD_OPERATORS = "torch._dynamo.compiled_autograd.ops"
#: Where Dynamo keeps the functions that do NumPy's work on tensors.
NUMPY_OPERATORS = "torch._dynamo.utils"
#: Held while compiling, which changes state that all threads share.
compile_lock = convert_frame.compile_lock
#: Dynamo's description of a Python value.
Variable = Any
Line = tuple[str, int] | None
#: Its classes differ between PyTorch's versions, so they are not type-checked.
variables: Any = _variables
_SOME_TENSOR = torch.empty(0)
_NOT_FOUND = object()
_mistakes: weakref.WeakKeyDictionary[types.CodeType, set[str]] = weakref.WeakKeyDictionary()


def _line_of(stack: traceback.StackSummary | None) -> Line:
    return user_line([(entry.filename, entry.lineno or 0) for entry in stack or ()])


def _contents(container: Variable) -> list[Variable]:
    items = container.items
    return list(items.values() if isinstance(items, dict) else items)


class Listener(Protocol):
    """A result of None leaves the call to Dynamo."""

    def serves(self, backend: Any) -> bool: ...
    def function(self, frame: Frame, cls: Any, args: Any, kwargs: Any) -> Variable: ...
    def function_dropped(self, frame: Frame, cls: Any) -> None: ...
    def hook(self, frame: Frame, tensor: Variable, hook: Variable) -> Variable: ...
    def may_trace_grad(self, frame: Frame) -> bool: ...
    def graph_break(self, reason: str, line: Line) -> None: ...
    def recompile_limit(self, code: types.CodeType) -> None: ...


@dataclass
class Boxed:
    """The example value of a graph input that is neither a tensor nor a number."""

    value: Any


class Frame:
    """The frame that Dynamo is tracing."""

    def __init__(self, translator: Any = None) -> None:
        self._translator: Any = translator or InstructionTranslator.current_tx()
        self._output: Any = self._translator.output
        self.backend = self._output.compiler_fn
        self.fake_mode: Any = self._output.fake_mode
        self.is_in_subgraph = self._output.current_tracer is not self._output.root_tracer
        #: What earlier attempts to trace the same code got wrong.
        self.mistakes = _mistakes.setdefault(self._output.root_tx.f_code, set())
        #: Lives as long as this attempt to trace.
        self.notes: dict[Any, Any] = vars(self._output).setdefault("trace_mlir_notes", {})

    def line(self) -> Line:
        return _line_of(torch._guards.TracingContext.extract_stack())

    def note_python(self) -> None:
        """Note that the graph has a backward or a hook that stays Python."""
        self.notes["python"] = True

    def has_python(self) -> bool:
        return "python" in self.notes

    def is_recompilation(self) -> bool:
        compilation = torch._guards.CompileContext.current_compile_id()
        return bool(compilation and compilation.frame_compile_id)

    def discards_result(self) -> bool:
        return bool(self._translator.next_instruction.opname == "POP_TOP")

    def origin(self, variable: Variable) -> str | None:
        """How the frame reaches a value that existed before the call."""
        return variable.source.name if variable.source else None

    def _evaluate(self, source: Any) -> Any:
        root = self._output.root_tx
        with contextlib.suppress(Exception):  # not every source can be evaluated
            return source.get_value({"G": root.f_globals, "L": root.f_locals}, {}, {})
        return _NOT_FOUND

    def values_read(self) -> list[Any]:
        """What is now in each place that the frame has read."""
        return [self._evaluate(guard.originating_source) for guard in self._output.guards]

    def value(self, variable: Variable) -> Any:
        """The value, or a likeness of it to inspect. It adds no guard."""
        if (existing := self._evaluate(variable.source)) is not _NOT_FOUND:
            return existing
        if variable.is_tensor():
            return _SOME_TENSOR
        if isinstance(variable, variables.SymNodeVariable):
            return 0
        if isinstance(variable, variables.ListVariable | variables.ConstDictVariable):
            contents = _contents(variable)
            # An empty one is there to be filled.
            if not contents or "containers" in self.mistakes:
                return object()
            self.notes.setdefault("containers", []).append((variable, contents))
            return tuple(map(self.value, contents))
        if (items := self.items(variable)) is not None:
            return tuple(map(self.value, items))
        if isinstance(variable, variables.NestedUserFunctionVariable):
            return self._nested_function(variable)
        if isinstance(variable, variables.FunctoolsPartialVariable):
            bound = map(self.value, (*variable.args, *variable.keywords.values()))
            return functools.partial(self.value(variable.func), *bound)
        if isinstance(variable, variables.UserMethodVariable):
            owner = variable.obj if hasattr(variable, "obj") else variable.im_self
            return types.MethodType(variable.get_function(), self.value(owner))
        return variable.as_python_constant() if variable.is_python_constant() else object()

    def misjudged_containers(self) -> bool:
        """Whether a list or a dict that `value` froze has changed since, or outlives the graph.

        If so, `value` does not freeze them when the frame is traced again.
        """
        frozen = self.notes.get("containers", ())
        lasting = self._lasting_variables() if frozen else set()
        for variable, before in frozen:
            has_changed = list(map(id, _contents(variable))) != list(map(id, before))
            if has_changed or id(variable) in lasting:
                self.mistakes.add("containers")
                return True
        return False

    def defers_hook(self, tensor: Variable) -> bool:
        """Whether a hook is left to Dynamo, which adds an input's hooks only after the graph."""
        if not tensor.source or "hooks" in self.mistakes:
            return False
        node = tensor.as_proxy().node
        self.notes.setdefault("deferred hooks", []).append((node, version_of(example_value(node))))
        return True

    def misjudged_hooks(self) -> bool:
        """Whether the graph goes on to update such an input, to differentiate by it, or to give it
        another name, through which it may do so or add a later hook.

        If so, `defers_hook` is false when the frame is traced again.
        """
        for node, version in self.notes.get("deferred hooks", ()):
            tensor = example_value(node)
            if version_of(tensor) != version or any(
                user.target is torch.autograd.grad or example_value(user) is tensor
                for user in node.users
            ):
                self.mistakes.add("hooks")
                return True
        return False

    def _lasting_variables(self) -> set[int]:
        """The ids of what the code after the graph can reach. Dynamo has pruned the rest."""
        effects, root = self._output.side_effects, self._output.root_tx
        found: set[int] = set()

        def note(variable: Variable) -> None:
            if id(variable) not in found:
                found.add(id(variable))
                variables.VariableTracker.visit(note, effects.store_attr_mutations.get(variable))

        changed = [x for x in effects.id_to_variable.values() if effects.is_modified(x)]
        roots = [root.stack, root.symbolic_locals, self._output.backward_state, changed]
        variables.VariableTracker.visit(note, roots)
        return found

    def _nested_function(self, function: Variable) -> types.FunctionType:
        seen = self.notes.setdefault("functions being read", set())
        seen.add(id(function))
        cells = [
            types.CellType(object() if x is None or id(x) in seen else self.value(x))
            for x in self.captures(function)
        ]
        seen.remove(id(function))
        defaults = [*(self.items(function.defaults) or ())] if function.defaults else []
        defaults += function.kwdefaults.items.values() if function.kwdefaults else ()
        code, values = function.code.as_python_constant(), tuple(map(self.value, defaults))
        return types.FunctionType(code, function.f_globals, None, values, tuple(cells))

    def captures(self, function: Variable) -> list[Variable]:
        """What the cells of a function made in this frame hold; None for an empty one."""
        effects, closure = self._output.side_effects, function.closure
        return [
            effects.load_cell(cell)
            if cell.pre_existing_contents is not None
            or effects.has_pending_mutation_of_attr(cell, "cell_contents")
            else None
            for cell in (closure.items if closure else ())
        ]

    def items(self, variable: Variable) -> list[Variable] | None:
        """The items of a tuple, or of a list that only this frame knows."""
        is_new_list = not variable.source and isinstance(variable, variables.ListVariable)
        is_sequence = is_new_list or isinstance(variable, variables.TupleVariable)
        return list(variable.items) if is_sequence else None

    def requires_grad(self, variable: Variable) -> bool:
        return bool(variable.is_tensor() and variable.realize().requires_grad)

    def python_type(self, variable: Variable) -> Any:
        return variable.python_type()

    def constant(self, variable: Variable) -> Any:
        return variable.as_python_constant()

    def proxy(self, variable: Variable) -> torch.fx.Proxy | None:
        """The graph's node for a tensor or a symbolic number."""
        is_node = variable.is_tensor() or isinstance(variable, variables.SymNodeVariable)
        return variable.as_proxy() if is_node else None

    def pass_object(self, variable: Variable) -> torch.fx.Proxy:
        """Make an object that existed before the call an input of the graph."""
        source, box = variable.source, Boxed(self.value(variable))
        if source not in self.notes:
            tracer = self._output.root_tracer
            proxy = tracer.create_graph_input("object", object, box, source=source)
            sizeless = self.fake_mode.from_tensor(_SOME_TENSOR, static_shapes=True)
            proxy.node.meta["grapharg"] = GraphArg(source, box, False, sizeless, is_tensor=False)
            guards.install_guard(source.make_guard(guards.GuardBuilder.TYPE_MATCH))
            self.notes[source] = proxy
        return self.notes[source]  # type: ignore[no-any-return]

    def pass_later(self, variable: Variable) -> tuple[str, torch.fx.Proxy]:
        """An input of the graph, and the attribute of it that gets the value after the graph."""
        return self._output.add_backward_state_hook(variable)  # type: ignore[no-any-return]

    def pending_writes(self) -> set[int]:
        """The ids of what the frame has changed so far. Dynamo does that only after the graph."""
        effects = self._output.side_effects
        return {key for key, x in effects.id_to_variable.items() if effects.is_modified(x)}

    def changes_globals(self) -> bool:
        changed = self._output.side_effects._get_modified_vars()
        return any(isinstance(x, variables.NewGlobalVariable) for x in changed)

    def guard_identity(self, variable: Variable, attribute: str | None = None) -> None:
        source = AttrSource(variable.source, attribute) if attribute else variable.source
        guards.install_guard(source.make_guard(guards.GuardBuilder.ID_MATCH))

    def guard(self, holds: Callable[[], bool], description: str) -> None:
        def build(builder: Any, guard: Any) -> None:
            builder.guard_manager.root.add_lambda_guard(lambda _: holds(), [description], None)

        guards.install_guard(GlobalStateSource().make_guard(build))

    def trace_hook(
        self, hook: Variable, tensor: Variable
    ) -> tuple[torch.fx.GraphModule, list[Any]]:
        """The hook as a graph, which takes the gradient and then these captures."""
        _, graph, captures = variables.higher_order_ops.speculate_subgraph(
            self._translator,
            hook,
            [tensor],
            {},
            "register_hook",
            source_target=autograd_function_apply,
            set_subgraph_inputs="automatic_with_forced_inputs",
            remove_consts_from_outputs=False,
            supports_input_mutation=False,
        )
        return torch.fx.GraphModule(self._output.nn_modules, graph), list(captures)

    def call(self, target: Callable[..., Any], *operands: Any) -> Variable:
        """Add a call to the graph. Dynamo runs it on fake tensors to learn its result."""
        proxy = self._output.create_proxy("call_function", target, operands, {})
        return wrap_fx_proxy(self._translator, proxy)

    def call_for_effect(self, target: Callable[..., Any], *operands: Any) -> Variable:
        self._output.create_proxy("call_function", target, operands, {})
        return variables.ConstantVariable.create(None)

    def break_graph(self, explanation: str, remedy: str) -> NoReturn:
        exc.unimplemented(
            gb_type="Trace leaves a call to eager",
            context="",
            explanation=explanation,
            hints=[remedy],
        )

    def restart(self) -> NoReturn:
        """From a backend: trace the frame again."""
        self._translator.speculation_log.clear()
        raise exc.TensorifyScalarRestartAnalysis  # the only kind that a backend may raise


def current_frame() -> Frame | None:
    """None if the backend is called by something other than Dynamo."""
    try:
        return Frame()
    except AttributeError:
        return None


def mark_dynamic(tensor: torch.Tensor, dims: list[int]) -> None:
    """Have these sizes traced as symbols, unless the code depends on their values."""
    torch._dynamo.maybe_mark_dynamic(tensor, dims)


def dims_marked_dynamic(tensor: torch.Tensor) -> list[int]:
    marks = ("_dynamo_dynamic_indices", "_dynamo_weak_dynamic_indices")
    return [dim for name in marks for dim in getattr(tensor, name, ())]


def is_backward_state(value: Any) -> bool:
    return isinstance(value, BackwardState)


def has_hook_operator() -> bool:
    """Without it Dynamo wraps each hook in a Function, and so runs several in the wrong order."""
    return importlib.util.find_spec("torch._higher_order_ops.register_hook") is not None


def marks_dirty_reliably() -> bool:
    return (
        "dirty_tensors"
        in variables.misc.AutogradFunctionContextVariable.__init__.__code__.co_varnames
    )


def _refresh_requires_grad(variable: Variable) -> None:
    """Dynamo does not notice when a tensor gets a history through an update of its view."""
    if variable.is_tensor():
        tensor = variable.realize()
        tensor.requires_grad |= example_value(tensor.as_proxy().node).requires_grad


def _patch(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, patched)


def _marks_on_a_real_context(code: types.CodeType, variables: dict[str, Any]) -> bool:
    """Dynamo compiles the forward of a Function that runs in eager, and loses this mark there."""
    return "mark_non_differentiable" in code.co_names and any(
        issubclass(type(value), torch.autograd.function.FunctionCtx) for value in variables.values()
    )


def intercept(listener: Listener) -> None:
    def served(translator: Any) -> Frame | None:
        if compiled_autograd.compiled_autograd_enabled:  # it runs hooks and backwards itself
            return None
        return Frame(translator) if listener.serves(translator.output.compiler_fn) else None

    def compile_frame(original: Any, code: types.CodeType, *args: Any, **kwargs: Any) -> Any:
        if not listener.serves(args[4] if len(args) > 4 else kwargs["compiler_fn"]):
            return original(code, *args, **kwargs)
        if _marks_on_a_real_context(code, args[1] if len(args) > 1 else kwargs["locals"]):
            return ConvertFrameReturn()  # the frame runs in eager
        with (
            timing("dynamo"),
            _noting_failure(listener, code),
            config.patch(skip_nnmodule_hook_guards=False),
        ):
            return original(code, *args, **kwargs)

    def apply(original: Any, cls: Variable, translator: Any, args: Any, kwargs: Any) -> Variable:
        frame = None if torch._C._are_functorch_transforms_active() else served(translator)
        # PyTorch 2.11 wraps a hook in a Function of its own.
        if frame and not cls.fn_cls.__module__.startswith("torch._dynamo"):
            for argument in (*args, *kwargs.values()):
                _refresh_requires_grad(argument)
            result = listener.function(frame, cls.fn_cls, args, kwargs)
            if result is not None:
                if cls.source:
                    frame.guard_identity(cls)
                return result
        try:
            return original(cls, translator, args, kwargs)
        except exc.Unsupported:
            if frame:
                listener.function_dropped(frame, cls.fn_cls)
            raise

    def hook(original: Any, tensor: Variable, translator: Any, method: str, body: Any) -> Variable:
        frame = served(translator) if method == "register_hook" else None
        if frame:
            _refresh_requires_grad(tensor)
        result = listener.hook(frame, tensor, body) if frame else None
        return original(tensor, translator, method, body) if result is None else result

    def log_break(original: Any, translator: Any, *args: Any, **kwargs: Any) -> None:
        error = kwargs.get("exc") or args[2]
        if served(translator):
            listener.graph_break(str(error.args[0]), _line_of(getattr(error, "real_stack", None)))
        original(translator, *args, **kwargs)

    handlers = variables.TorchInGraphFunctionVariable._get_handlers()
    handle_grad = handlers[torch.autograd.grad]

    def grad(function: Variable, translator: Any, *args: Any, **kwargs: Any) -> Variable:
        frame = served(translator)
        if frame is None or "is_grads_batched" in kwargs:
            return handle_grad(function, translator, *args, **kwargs)
        with config.patch(trace_autograd_ops=listener.may_trace_grad(frame)):
            return handle_grad(function, translator, *args, **kwargs)

    handlers[torch.autograd.grad] = grad
    _patch(convert_frame, "_compile", compile_frame)
    _patch(variables.AutogradFunctionVariable, "call_apply", apply)
    _patch(variables.TensorVariable, "_method_register_hook", hook)
    _patch(InstructionTranslatorBase, "log_graph_break", log_break)


@contextlib.contextmanager
def _noting_failure(listener: Listener, code: types.CodeType) -> Iterator[None]:
    try:
        yield
    except (exc.Unsupported, exc.FailOnRecompileLimitHit) as error:
        cause = f"{type(error).__name__} {error}".lower().replace(" ", "")
        if "recompilelimit" in cause:
            listener.recompile_limit(code)
        elif isinstance(error, exc.Unsupported):
            listener.graph_break(error.msg, _line_of(error.real_stack))
        raise
