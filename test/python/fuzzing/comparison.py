"""Runs a program in eager and through Trace, as a caller might, and compares what it sees."""

import itertools
import os
import random
import re
import warnings
from dataclasses import dataclass, replace
from unittest import mock

import torch
import trace_mlir
from checks import compile_with_trace, layout_of, ramp_like
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.utils import counters
from torch._subclasses import FakeTensorMode

from .generator import Generator
from .rounding import ExactCancellation, Jitter, NonFiniteWatch, distance, usual_error

_COTANGENTS = [
    ramp_like,
    lambda y: y.new_full((), 0.75).expand_as(y),
    lambda y: torch.ones_like(y).copy_(ramp_like(y)),
]
#: Trace may be this many times further from eager than eager is from itself under `Jitter`.
_JITTER_FACTOR = 3
#: It gives up after this many jitters in a row that explain no further element.
_PATIENCE = 40
#: Given an infinity, these may give NaN where eager's order of operations gives an infinity.
_REGROUPED = re.compile(r"\.var\(|_norm|gelu|silu|prod\(")
_MOST_ATTEMPTS = 50
_FAULTS = ("compiling it failed", "tracing it raised")


@dataclass(frozen=True)
class Verdict:
    #: "same", "rounding", "fallback", "refused" or "wrong", which docs/development.md explains.
    kind: str
    detail: str = ""


def _differentiate(outputs, leaves, program, seen):
    settings = program.settings
    choose = random.Random(settings.usage or 0)

    def some(tensors):
        return [x for x in tensors if settings.usage is None or choose.random() < 0.8] or tensors

    roots = some(outputs)
    cotangents = [
        (ramp_like if settings.usage is None else choose.choice(_COTANGENTS))(y) for y in roots
    ]
    if settings.hooks_outputs:
        # A second derivative of zeros may be absent, so only a first one can tell them apart.
        bias = 0 if settings.second_order else 0.125
        for output in some(outputs):
            assert output.grad_fn or output.is_leaf  # older versions crash on a stale history
            output.register_hook(lambda grad: None if grad is None else grad * 0.5 + bias)
    wanted = some(leaves)
    # Two results of one Function share a node in eager: see the known differences.
    if settings.hooks_outputs and "return y0, y1" not in program.source:
        wanted = wanted + [y for y in outputs if choose.random() < 0.3]
    options = {"allow_unused": True, "create_graph": settings.second_order}
    if settings.runs_twice:
        seen["early gradient"] = torch.autograd.grad(
            roots[0], wanted, cotangents[0], retain_graph=True, **options
        )
    gradients = seen["gradient"] = torch.autograd.grad(roots, wanted, cotangents, **options)
    if settings.second_order:
        terms = [g.sin().sum() for g in gradients if g is not None] + [x.sum() for x in leaves]
        seen["second gradient"] = torch.autograd.grad(sum(terms), leaves)


def observe(function, program, device):
    """Everything that the caller can see, by name."""
    observed = {}
    for call, inputs in enumerate(program.calls):
        made = [each.make(device) for each in inputs.values()]
        arguments = [argument for _, argument in made]
        outputs = function(*arguments)
        seen = {"output": outputs, "layout": list(map(layout_of, outputs)), "argument": arguments}
        if "autograd.grad" in program.source:  # a gradient may have other strides than in eager
            seen["layout"] = [y.requires_grad for y in outputs]
        updated = [x for leaf, x in made if x is not leaf]
        roots = [y for y in (*outputs, *updated) if y.requires_grad]
        leaves = [leaf for leaf, _ in made if leaf.requires_grad]
        if roots and leaves:
            _differentiate(roots, leaves, program, seen)
        for kind, values in seen.items():
            observed |= {f"{kind} {index} of call {call}": x for index, x in enumerate(values)}
    return observed


def in_eager(program, device="cpu"):
    """None if eager refuses the program."""
    torch.set_num_threads(program.settings.threads)
    try:
        return observe(program.build(), program, device)
    except Exception:
        return None


def random_program(seed, device="cpu"):
    """The first program of this seed that eager accepts, and what eager gives."""
    for attempt in range(_MOST_ATTEMPTS):
        try:
            program = Generator(f"{seed}.{attempt}").program()
        except (RuntimeError, IndexError, ValueError):  # it does not run at its second sizes, say
            continue
        if expected := in_eager(program, device):
            return program, expected
    raise RuntimeError(f"eager accepts none of the programs of seed {seed}")


def _through_trace(program, device):
    """What the caller sees, and why any graph ran in eager."""
    settings = program.settings
    counters.clear()
    options = {"passes": ",".join(settings.passes), "cpu": settings.cpu or ""}
    function = compile_with_trace(program.build(), dynamic=settings.dynamic, options=options)
    with (
        mock.patch.dict(os.environ, TRACE_STRICT=str(int(settings.verify))),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", trace_mlir.FallbackWarning)
        seen = observe(function, program, device)
    return seen, [str(w.message) for w in caught if w.category is trace_mlir.FallbackWarning]


def _form(value):
    return (value.shape, value.dtype) if isinstance(value, torch.Tensor) else value


def _predicted(program, device, name):
    """Trace gives the strides that Dynamo's fake tensors predict. A few are not eager's."""
    _, index, *_, call = name.split()
    arguments = [each.make(device)[1] for each in program.calls[int(call)].values()]
    with FakeTensorMode() as mode, enable_python_dispatcher():
        return layout_of(program.build()(*map(mode.from_tensor, arguments))[int(index)])


def _rounded_otherwise(program, device):
    """What eager gives in `float64`, as some kernels add up in a half type; and then perturbed."""

    def widened(each):
        return replace(each, dtype=torch.float64) if each.dtype.is_floating_point else each

    if wide := in_eager(program.with_inputs(lambda _, each: widened(each)), device):
        yield wide
    if "_norm" in program.source:
        with ExactCancellation():
            cancelled = observe(program.build(), program, device)
        yield cancelled
    swaps = bool(_REGROUPED.search(program.source))
    for seed in itertools.count():
        with Jitter(seed, "trace-autocast" in program.settings.passes, swaps):
            moved = observe(program.build(), program, device)
        yield moved


def compare(program, device, actual, expected):
    for name in expected:
        if _form(actual.get(name)) != _form(expected[name]) and not (
            name.startswith("layout") and actual[name] == _predicted(program, device, name)
        ):
            return Verdict(
                "wrong", f"{name}: {_form(actual.get(name))}, not {_form(expected[name])}"
            )
    tensors = {name: x for name, x in expected.items() if isinstance(x, torch.Tensor)}
    dtypes = {x.dtype for x in tensors.values() if x.is_floating_point()}
    dtypes |= {
        dtype
        for dtype in (torch.float32, torch.float16, torch.bfloat16)
        if str(dtype) in program.source
    }
    unit = max(torch.finfo(dtype).eps for dtype in dtypes | {torch.float64})
    unit = max(unit, 1e-12) * (1 if unit > 1e-4 else 32)
    excess = {name: distance(actual[name], x) - usual_error(x, unit) for name, x in tensors.items()}
    unexplained = {name: error > 0 for name, error in excess.items() if (error > 0).any()}
    if not unexplained:
        return Verdict("same")
    left = []
    for moved in _rounded_otherwise(program, device):
        for name, where in unexplained.items():
            where &= excess[name] > _JITTER_FACTOR * distance(moved[name], expected[name])
        unexplained = {name: where for name, where in unexplained.items() if where.any()}
        if not unexplained:
            return Verdict("rounding")
        left.append(sum(int(where.sum()) for where in unexplained.values()))
        if len(left) > _PATIENCE and left[-1] == left[-1 - _PATIENCE]:
            break
    name, where = next(iter(unexplained.items()))
    index = tuple(where.nonzero()[0].tolist())
    return Verdict(
        "wrong",
        f"{name}: {actual[name][index].item()}, not {expected[name][index].item()}, at {index}"
        f" and {int(where.sum()) - 1} more of {where.numel()}",
    )


def _leniently(program, device):
    """Without the settings that make an error of what this program rightly does."""
    settings = program.settings
    try:
        return _through_trace(program, device)
    except Exception as error:
        if settings.verify and "Trace runs" in str(error):
            settings = replace(settings, verify=False)
        elif "made a NaN or an infinity" in str(error) and _makes_non_finite(program, device):
            settings = replace(
                settings, passes=tuple(p for p in settings.passes if "finite" not in p)
            )
        else:
            raise
    return _leniently(replace(program, settings=settings), device)


def _makes_non_finite(program, device):
    with NonFiniteWatch() as watch:
        observe(program.build(), program, device)
    return watch.has_seen


def _updates_an_input_after_a_break(program, device):
    if not counters["graph_break"]:
        return False
    arguments = [each.make(device)[1] for each in program.calls[0].values()]
    before = [x._version for x in arguments]
    program.build()(*arguments)
    return [x._version for x in arguments] != before


def _dynamo_refuses(program, device):
    """It traces a backward that does not fit its sizes, even if eager never runs that."""
    try:
        function = torch.compile(program.build(), backend="eager", dynamic=program.settings.dynamic)
        observe(function, program, device)
    except Exception as error:
        return type(error).__name__ == "TorchRuntimeError"
    return False


def judge(program, expected, device="cpu"):
    try:
        actual, fallbacks = _leniently(program, device)
    except Exception as error:
        # Overwriting an input before the backward may raise where eager would not.
        is_stale = "modified by an inplace operation" in str(error)
        if is_stale and _updates_an_input_after_a_break(program, device):
            return Verdict("refused", str(error))
        if type(error).__name__ == "TorchRuntimeError" and _dynamo_refuses(program, device):
            return Verdict("refused", str(error))
        return Verdict("wrong", f"raised {type(error).__name__}: {error}")
    for reason in fallbacks:
        if any(fault in reason for fault in _FAULTS):
            return Verdict("wrong", f"fell back: {reason}")
    verdict = compare(program, device, actual, expected)
    return Verdict("fallback", fallbacks[0]) if fallbacks and verdict.kind != "wrong" else verdict


def fails_like(verdict, program, device="cpu"):
    def symptom(found):
        return found.kind, re.sub(r"\d+", "", found.detail.partition(" of call")[0])[:60]

    expected = in_eager(program, device)
    return bool(expected) and symptom(judge(program, expected, device)) == symptom(verdict)
