"""Every private name of PyTorch that Trace uses, apart from those of Dynamo's tracer."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.amp import autocast_mode
from torch.autograd import grad_mode
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.nn import attention
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._sympy.printers import PythonPrinter

__all__ = ["FakeTensor", "FakeTensorMode", "TorchDispatchMode", "enable_python_dispatcher"]

SET_GRAD_ENABLED = torch._C._set_grad_enabled
ENTER_AUTOCAST, EXIT_AUTOCAST = autocast_mode._enter_autocast, autocast_mode._exit_autocast
ENTER_INFERENCE, EXIT_INFERENCE = grad_mode._enter_inference_mode, grad_mode._exit_inference_mode
SET_ATTENTION_BACKENDS = attention._sdpa_kernel
ATTENTION_BACKEND_NAMED = attention._backend_from_string
#: The calls that a `with` block leaves in a graph, other than those for the grad mode.
SETTINGS = (ENTER_AUTOCAST, EXIT_AUTOCAST, ENTER_INFERENCE, EXIT_INFERENCE, SET_ATTENTION_BACKENDS)
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter, FakeTensor)
#: Calls that return nothing, and that have done their work once the graph is traced.
TRACE_TIME_CALLS = (
    torch._check,
    torch._C._log_api_usage_once,
    torch._C._functorch.set_inplace_requires_grad_allowed,
    torch.ops.aten._assert_scalar.default,
)


_FUNCTION_APPLY = inspect.getattr_static(torch.autograd.Function, "apply")
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_LIBRARY_FOLDERS = tuple(f"{Path(file).parent}/" for file in (torch.__file__, __file__))


def user_line(frames: Sequence[tuple[str, int]]) -> tuple[str, int] | None:
    """The innermost of a stack's lines that is outside PyTorch and Trace."""
    own = [frame for frame in frames if not frame[0].startswith(_LIBRARY_FOLDERS)] or frames
    return own[-1] if own else None


def source_line(node: torch.fx.Node) -> tuple[str, int] | None:
    """The innermost line outside PyTorch itself that led to the node."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    return user_line([(file, int(line)) for file, line in frames])


def higher_order_name(target: Any) -> str | None:
    return target.__name__ if isinstance(target, torch._ops.HigherOrderOperator) else None


def is_inductor_option(name: str) -> bool:
    from torch._inductor import list_options

    return name.replace("-", "_") in list_options()


def transforms_opened_by(target: Any) -> int:
    """1 for the call that starts a `torch.func` transform or forward mode, -1 for its last."""
    name = getattr(target, "__name__", "")
    starts = name.endswith("_increment_nesting") or name == "_enter_dual_level"
    return starts - (name.endswith("_decrement_nesting") or name == "_exit_dual_level")


def prepares_transform(target: Any) -> bool:
    """Whether it is one of the calls around a transform, whose effect ends with that."""
    return getattr(target, "__name__", "") in (
        "lazy_load_decompositions",
        "_maybe_load_decompositions",
        "_saved_tensors_hooks_disable",
        "_saved_tensors_hooks_enable",
        "_set_fwd_grad_enabled",
    )


def is_checkpoint(target: Any) -> bool:
    return higher_order_name(target) == "tag_activation_checkpoint"


def checkpoint_policy(body: Any) -> dict[str, Any]:
    """The argument that made a checkpoint selective, if any."""
    policy = body.meta.get("_checkpoint_context_fn")
    return {"context_fn": policy} if policy else {}


def attention_backends() -> list[Any]:
    return list(attention._cur_sdpa_kernel_backends())


def reads_data(node: torch.fx.Node) -> bool:
    """Whether the call makes a size or a number from a tensor's values."""
    return "unbacked_bindings" in node.meta


def depends_on_data(value: Any) -> bool:
    return isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) and bool(
        free_unbacked_symbols(value)
    )


def memory_of(tensor: torch.Tensor) -> int:
    """The same number for a tensor and its views."""
    is_plain = type(tensor) in PLAIN_TENSORS and tensor.layout == torch.strided
    return tensor.untyped_storage()._cdata if is_plain else id(tensor)


def dynamo_fake_mode() -> Any:
    """The mode that knows the symbols of the graph that is being compiled."""
    return detect_fake_mode()


def example_value(node: torch.fx.Node) -> Any:
    return node.meta.get("example_value", node.meta.get("val"))


def python_source_of(symbolic: Any) -> str:
    return str(PythonPrinter().doprint(symbolic.node.expr))


def guarded_equalities(symbolic: Any) -> list[Any]:
    """The equations between sizes that Dynamo checks before each call."""
    return [guard.expr for guard in symbolic.node.shape_env.guards if guard.expr.is_Equality]


def version_of(tensor: torch.Tensor) -> int:
    return tensor._version


def mark_as_view_from_function(view: torch.Tensor) -> None:
    """Updating it or its base in place then raises, rather than lose the Function's backward."""
    autograd = torch._C._autograd
    autograd._set_creation_meta(view, autograd.CreationMeta.IN_CUSTOM_FUNCTION)


def is_written_in_python(operator: str) -> bool:
    """Whether `torch.library` gave an operator outside ATen, such as `mine::f.out`, a kernel."""
    prefix = f"{operator.replace('::', '/')}/"
    keys = [key.removeprefix(prefix) for key in torch.library._impls if key.startswith(prefix)]
    is_kernel = (not key.startswith(("Meta", "Autograd", "ADInplace")) for key in keys)
    return not operator.startswith("aten::") and any(is_kernel)


def has_kernel(operator: str, device: str) -> bool:
    return torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator, device.upper())


def hooks_of(tensor: torch.Tensor) -> list[Any]:
    return [*(tensor._backward_hooks or {}).values()]


def has_hooks(tensor: torch.Tensor) -> bool:
    return bool(tensor._backward_hooks)


@functools.cache
def decomposition_table() -> dict[Any, Callable[..., Any]]:
    from torch._decomp import decomposition_table

    return dict(decomposition_table)


@contextlib.contextmanager
def saved_tensor_hooks_running(running: bool = True) -> Iterator[None]:
    """Dynamo suspends saved-tensor hooks while it compiles."""
    suspended = torch._C._autograd._saved_tensors_hooks_set_tracing(not running)
    try:
        yield
    finally:
        torch._C._autograd._saved_tensors_hooks_set_tracing(suspended)


@contextlib.contextmanager
def accepting_real_tensors(mode: FakeTensorMode) -> Iterator[None]:
    before, mode.allow_non_fake_inputs = mode.allow_non_fake_inputs, True
    try:
        yield
    finally:
        mode.allow_non_fake_inputs = before


@contextlib.contextmanager
def functions_applied_by(apply: Callable[[Any, Sequence[Any]], Any] | None) -> Iterator[None]:
    """Hand this thread's calls of `Function.apply` to `apply`, with the class and the arguments."""
    base: Any = torch.autograd.Function
    outer, is_own = inspect.getattr_static(base, "apply"), "apply" in vars(base)
    original, thread = _FUNCTION_APPLY, threading.get_ident()

    def redirect(cls: Any, *arguments: Any, **options: Any) -> Any:
        if apply and threading.get_ident() == thread:
            return apply(cls, (*arguments, *options.values()))
        return original.__get__(None, cls)(*arguments, **options)

    base.apply = classmethod(redirect)
    try:
        yield
    finally:
        if is_own:
            base.apply = outer
        else:
            del base.apply


def outside_function_mode() -> contextlib.AbstractContextManager[Any]:
    """Suspend the innermost `TorchFunctionMode`, as happens while it handles a call."""
    return torch.overrides._pop_mode_temporarily()


def is_collective(target: Any) -> bool:
    names = (getattr(target, "__module__", None) or "", getattr(target, "_qualified_op_name", ""))
    return any("c10d" in name or name.startswith("torch.distributed") for name in names)


def after_collective(tensor: torch.Tensor) -> torch.Tensor:
    """What an `AsyncCollectiveTensor` holds, once it is ready. Any other tensor as it is."""
    wait = getattr(tensor, "trigger_wait", None)
    return wait() if wait else tensor


def autocast_suspended() -> contextlib.AbstractContextManager[Any]:
    return torch._C._DisableAutocast()


@dataclass
class FunctionApplication:
    """The arguments of Dynamo's `autograd_function_apply`."""

    forward: torch.fx.GraphModule
    backward: torch.fx.GraphModule
    operands: tuple[Any, ...]
    non_differentiable: list[int]
    #: Which saved values came from `save_for_backward` rather than attributes of `ctx`.
    version_checked: list[int]
    unknown_options: list[str]

    @staticmethod
    def parse(arguments: tuple[Any, ...], options: dict[str, Any]) -> FunctionApplication:
        rest = dict(options)
        rest.pop("dirty_idx", None)  # not every PyTorch gives it, so the importer works it out
        return FunctionApplication(
            arguments[0],
            arguments[1],
            arguments[2:],
            rest.pop("non_differentiable_idx"),
            rest.pop("saved_for_backward_idx"),
            [name for name, value in rest.items() if value is not None],
        )

    def is_output(self, position: int) -> bool:
        """PyTorch 2.11 also returns the forward's temporaries, with cotangents of this name."""
        return not list(self.backward.graph.nodes)[position].name.startswith("unused_")
