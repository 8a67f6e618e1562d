"""With no decorator, nothing that Dynamo's copy of a backward or a hook loses is lost."""

import dataclasses
import functools
import itertools
import random
import sys
import threading
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
import trace_mlir
from observe import gradients, leaf, observe
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

SLOPE = 0.25
STRENGTH = 1.0


def set_strength(value):
    global STRENGTH
    STRENGTH = value


def with_backward(rule):
    """A Function that saves its input, and whose backward is `rule(grad, input)`."""

    class Custom(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return rule(grad, *ctx.saved_tensors)

    return Custom.apply


def as_function(rule):
    apply = with_backward(lambda grad, _: rule(grad))
    return lambda x: apply(x.tanh()).sin()


def as_hook(rule):
    def model(x):
        hidden = x.tanh()
        early = hidden * 3
        hidden.register_hook(rule)
        return early + hidden.sin()

    return model


def state_in_global():
    return (lambda grad: grad * STRENGTH), set_strength


def state_in_cell():
    strength = 1.0

    def update(value):
        nonlocal strength
        strength = value

    return (lambda grad: grad * strength), update


def state_in_dict():
    state = {"strength": 1.0}
    return (lambda grad: grad * state["strength"]), lambda value: state.update(strength=value)


def state_in_default():
    state = [1.0]
    return (lambda grad, state=state: grad * state[-1]), state.append


def state_behind_helper():
    state = SimpleNamespace(strength=torch.tensor(1.0))

    def strength():
        return state.strength

    return (lambda g: g * strength()), lambda value: setattr(state, "strength", torch.tensor(value))


def state_behind_property():
    class Schedule:
        step = 1.0

        @property
        def strength(self):
            return self.step * 2

        def scale(self, grad):
            return grad * self.strength

    schedule = Schedule()
    return schedule.scale, functools.partial(setattr, schedule, "step")


def state_in_partial():
    state = SimpleNamespace(strength=1.0)
    rule = functools.partial(lambda state, grad: grad * state.strength, state)
    return rule, functools.partial(setattr, state, "strength")


@pytest.mark.parametrize("use", [as_function, as_hook])
@pytest.mark.parametrize(
    "make_state",
    [
        state_in_global,
        state_in_cell,
        state_in_dict,
        state_in_default,
        state_behind_helper,
        state_behind_property,
        state_in_partial,
    ],
)
def test_state_is_read_when_the_backward_runs(make_state, use):
    def scenario(compile):
        rule, update = make_state()
        run, x, found = compile(use(rule)), leaf(4), []
        for step in range(3):
            output = run(x)
            update(step + 2.0)
            found.append(gradients(output, x))
        return found

    assert observe(scenario, fullgraph=True).graphs == 1


@pytest.mark.parametrize("use", [as_function, as_hook])
def test_constants_stay_fused(use):
    @dataclasses.dataclass(frozen=True)
    class Settings:
        limit: float

    settings, gain = Settings(0.5), 3

    def scenario(compile):
        x = leaf(4)
        model = use(lambda grad: (grad * SLOPE * gain).clamp(max=settings.limit).to(torch.float32))
        return gradients(compile(model)(x), x)

    assert observe(scenario, fullgraph=True).is_fused


def test_constant_that_is_replaced_between_calls_is_guarded():
    def rule(grad, x):
        with torch.no_grad():
            return grad * SLOPE

    def scenario(compile):
        apply = with_backward(rule)
        run, x = compile(lambda x: apply(x.sin())), leaf(4)
        before = gradients(run(x), x)
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(globals(), "slope".upper(), 4.0)
            return before, gradients(run(x), x)

    observe(scenario, fullgraph=True)


def test_hooks_made_in_a_loop_see_the_last_value():
    def model(x):
        for gain in (2, 3, 5):
            x = x.sin()
            x.register_hook(lambda grad: grad * gain)  # noqa: B023
        return x * 2

    def scenario(compile):
        x = leaf(4)
        return gradients(compile(model)(x), x)

    observe(scenario, fullgraph=True)


def test_closure_kept_on_the_context():
    state = SimpleNamespace(gain=1.0)

    class Late(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.gain = lambda: state.gain
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.gain()

    def scenario(compile):
        x, state.gain = leaf(4), 1.0
        output = compile(lambda x: Late.apply(x.sin()).exp())(x)
        state.gain = 9.0
        return gradients(output, x)

    observe(scenario, fullgraph=True)


class ScaleBySetting(Function):
    @staticmethod
    def forward(ctx, x, settings):
        ctx.settings = settings
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.settings["gain"], None


@pytest.mark.parametrize("changes", [False, True])
def test_dict_that_is_made_inside(changes):
    def model(x):
        settings = {"gain": 3}
        output = ScaleBySetting.apply(x.sin(), settings).exp()
        if changes:
            settings["gain"] = 5
        return output

    def scenario(compile):
        x = leaf(4)
        return gradients(compile(model)(x), x)

    assert observe(scenario).is_fused != changes


def test_value_copied_to_the_context_stays_fused():
    class Scale(Function):
        @staticmethod
        def forward(ctx, x, settings):
            ctx.gain = settings.gain
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.gain, None

    def scenario(compile):
        x, settings = leaf(4), SimpleNamespace(gain=3)
        output = compile(lambda x: Scale.apply(x.sin(), settings))(x)
        settings.gain = 9
        return gradients(output, x)

    assert observe(scenario, fullgraph=True).is_fused


@pytest.mark.parametrize("used", [0, 1])
def test_unused_output_is_not_materialised(used):
    class Pair(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 2, x * 3

        @staticmethod
        def backward(ctx, first, second):
            return second + 100 if first is None else first if second is None else None

    def scenario(compile):
        x = leaf(4)
        outputs = compile(lambda x: [y.sin() for y in Pair.apply(x.exp())])(x)
        return gradients(outputs[used], x)

    observe(scenario, fullgraph=True)


@pytest.mark.parametrize(
    "after",
    [lambda y: y, lambda y: y.T, lambda y: y.sum(), lambda y: y.T * 2, lambda y: y.T.sin().sum(0)],
)
def test_backward_sees_the_layout_that_eager_gives(after):
    apply = with_backward(lambda grad, x: grad * (2 if grad.is_contiguous() else 7))

    def scenario(compile):
        x = leaf(3, 4)
        return gradients(compile(lambda x: after(apply(x.sin())))(x), x)

    observe(scenario, fullgraph=True)


def second_derivative(apply):
    def scenario(compile):
        x = leaf(4)
        output = compile(lambda x: apply(x.sin()) * x)(x)
        (slope,) = gradients(output, x, create_graph=True)
        return slope, gradients(slope, x)

    return scenario


def partly_without_grad(grad, x):
    with torch.no_grad():
        slope = 2 * x
    return grad * slope * x


def updated_without_grad(grad, x):
    result = grad * x
    with torch.no_grad():
        result.mul_(x)
    return result + x


@torch.no_grad()
def wholly_without_grad(grad, x):
    return grad * x


class Steep(Function):
    @staticmethod
    def forward(ctx, x):
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return grad * 100


@pytest.mark.parametrize(
    "rule",
    [
        partly_without_grad,
        updated_without_grad,
        wholly_without_grad,
        lambda grad, x: Steep.apply(grad * x),
    ],
)
def test_second_derivative_follows_the_backward(rule):
    assert observe(second_derivative(with_backward(rule)), fullgraph=True).is_fused


def test_backward_that_applies_its_own_function():
    class Reverse(Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return -Reverse.apply(grad)

    assert observe(second_derivative(Reverse.apply), fullgraph=True).is_fused


def test_second_derivative_through_an_alias_of_apply():
    steep = Steep.apply
    observe(second_derivative(with_backward(lambda grad, x: steep(grad * x))), fullgraph=True)


def test_second_derivative_of_a_backward_in_python():
    def rule(grad, x):
        return grad * x * (3 if torch.is_grad_enabled() else 1)

    observe(second_derivative(with_backward(rule)), fullgraph=True)


def test_once_differentiable_raises_at_the_second_derivative():
    class Cube(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        @once_differentiable
        def backward(ctx, grad):
            return 3 * grad * ctx.saved_tensors[0] ** 2

    def scenario(compile):
        x = leaf(4)
        (slope,) = gradients(compile(lambda x: Cube.apply(x) * x)(x), x, create_graph=True)
        with pytest.raises(RuntimeError, match="once_differentiable"):
            slope.sum().backward()
        return slope

    assert observe(scenario, fullgraph=True).is_fused


def counting_function():
    state = SimpleNamespace(calls=0)

    class Count(Function):
        @staticmethod
        def forward(ctx, x):
            state.calls += 1
            return x * state.calls

        @staticmethod
        def backward(ctx, grad):
            return grad * state.calls

    return Count, state


@pytest.mark.parametrize("decorated", [False, True])
def test_forward_changes_state_once_for_each_call(decorated):
    def scenario(compile):
        function, state = counting_function()
        if decorated:
            trace_mlir.function(function)
        run, x = compile(lambda x: function.apply(x.sin()).exp()), leaf(4)
        return [gradients(run(x), x) for _ in range(3)], state.calls

    observed = observe(scenario, fullgraph=decorated)
    assert observed.graphs == 1 or not decorated


def test_error_names_the_function_and_the_remedy():
    function, _ = counting_function()
    with pytest.raises(Exception, match=r"(?s)Count cannot.*@trace_mlir\.function"):
        torch.compile(lambda x: function.apply(x), backend="trace", fullgraph=True)(leaf(4))


def test_forward_reads_what_the_frame_has_just_written():
    def scenario(compile):
        function, state = counting_function()
        trace_mlir.function(function)

        def model(x):
            state.calls = 10
            return function.apply(x.sin())

        return compile(model)(leaf(4)), state.calls

    observe(scenario)


def test_pieces_keep_sizes_symbolic_and_modes_in_force():
    def scenario(compile):
        rule, update = state_in_dict()
        apply = with_backward(lambda grad, _: rule(grad))

        def model(x, w):
            with torch.no_grad():
                scale = apply(x).mean()
            with torch.autocast("cpu", torch.bfloat16):
                hidden = apply(torch.cat([x, x]) @ w) @ w
            return hidden.float().view(x.size(0), -1) * scale

        run, w, found = compile(model), leaf(4, 4), []
        for rows in (3, 5, 7, 9):
            x = leaf(rows, 4)
            output = run(x, w)
            update(2.0)
            found.append([t.bfloat16().float() / 1e4 for t in (output, *gradients(output, x))])
        return found

    assert observe(scenario, fullgraph=True).graphs == 2


def test_state_inside_a_checkpoint():
    def scenario(compile):
        rule, update = state_in_dict()
        inner, x = as_function(rule), leaf(4)
        output = compile(lambda x: checkpoint(inner, x.exp(), use_reentrant=False).cos())(x)
        update(5.0)
        return gradients(output, x)

    observe(scenario, fullgraph=True)


def test_backend_behind_an_unknown_wrapper():
    backends = [torch._dynamo.lookup_backend("trace")]

    def scenario(compile):
        rule, update = state_in_dict()
        x, model = leaf(4), as_function(rule)
        output = compile(model)(x)
        update(5.0)
        return gradients(output, x)

    torch.manual_seed(0)
    actual = scenario(functools.partial(torch.compile, backend=lambda *args: backends[0](*args)))
    torch.manual_seed(0)
    torch.testing.assert_close(actual, scenario(lambda function: function))


def test_other_backends_get_the_graph_that_they_always_did():
    graphs = []
    function = trace_mlir.function(with_backward(lambda grad, x: grad).__self__)
    torch.compile(lambda x: function.apply(x), backend=lambda g, _: graphs.append(g) or g)(leaf(4))
    assert "autograd_function_apply" in graphs[0].code


def test_decorator_takes_only_function_classes():
    with pytest.raises(TypeError, match="Function class"):
        trace_mlir.function(torch.sin)


@pytest.fixture
def library(monkeypatch, tmp_path):
    """The globals of another file."""
    name = f"{tmp_path.name}_library"  # Dynamo remembers modules by name
    monkeypatch.setitem(sys.modules, name, ModuleType(name))
    return vars(sys.modules[name])


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_constant_that_another_file_changes_is_never_read_stale(dynamic, tmp_path, library):
    path = tmp_path / "library.py"
    path.write_text(
        "import torch\n"
        "GAIN = 2.0\n"
        "class Scale(torch.autograd.Function):\n"
        "    @staticmethod\n"
        "    def forward(ctx, x): return x * 1\n"
        "    @staticmethod\n"
        "    def backward(ctx, grad): return grad * GAIN\n"
    )
    exec(compile(path.read_text(), str(path), "exec"), library)
    scale, x = library["Scale"], leaf(3)
    run = torch.compile(lambda x: scale.apply(x).sum(), backend="trace", dynamic=dynamic)
    assert torch.autograd.grad(run(x), x)[0].tolist() == [2.0] * 3
    pending = run(x)
    library["GAIN"] = 3.0
    with pytest.raises(RuntimeError, match=r"library\.GAIN changed after the forward"):
        pending.backward()
    pending = run(x)
    library["GAIN"] = 4.0
    assert torch.autograd.grad(pending, x)[0].tolist() == [4.0] * 3


LIBRARY = """
import dataclasses, torch
Settings = dataclasses.make_dataclass("Settings", ["gain"], frozen=True)
settings = Settings(2.0)
def scaled(grad): return grad * 2
class Rules:
    scaled = staticmethod(lambda grad: grad * 2)
class Scale(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, grad: {})
"""


@pytest.mark.parametrize("decorated", [False, True])
@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("scaled(grad)", "scaled = lambda grad: grad * {}"),
        ("Rules.scaled(grad)", "Rules.scaled = staticmethod(lambda grad: grad * {})"),
        ("grad * 2", "Scale.backward = staticmethod(lambda ctx, grad: grad * {})"),
        ("grad * settings.gain", "settings = Settings({})"),
    ],
)
def test_code_or_settings_that_are_replaced_are_never_read_stale(rule, change, decorated, library):
    exec(LIBRARY.format(rule), library)
    scale, x = library["Scale"], leaf(1)
    if decorated:
        trace_mlir.function(scale)
    run = torch.compile(lambda x: scale.apply(x).sum(), backend="trace", fullgraph=True)
    assert torch.autograd.grad(run(x), x)[0] == 2
    pending = run(x)
    exec(change.format(3), library)
    if "settings" in rule:
        assert torch.autograd.grad(pending, x)[0] == 3
    else:
        with pytest.raises(RuntimeError, match="changed after the forward"):
            pending.backward()
    pending = run(x)
    exec(change.format(4), library)
    assert torch.autograd.grad(pending, x)[0] == 4


@pytest.mark.parametrize("leaves_by", ["return", "attribute", "item", "graph break"])
def test_container_that_is_changed_after_the_graph(leaves_by):
    def model(x, owner):
        settings = {"gain": 3}
        output = ScaleBySetting.apply(x.sin(), settings).exp()
        if leaves_by == "attribute":
            owner.settings = settings
        elif leaves_by == "item":
            owner.items.append(settings)
        elif leaves_by == "graph break":
            torch._dynamo.graph_break()
            settings["gain"] = 5
        return output, settings if leaves_by == "return" else {}

    def scenario(compile):
        x, owner = leaf(4), type("Owner", (), {"settings": {}, "items": []})()
        output, returned = compile(model)(x, owner)
        for settings in (returned, owner.settings, *owner.items):
            settings["gain"] = 5
        return gradients(output, x)

    observe(scenario)


def write_a_file(path):
    path.write_text("")

    def effect():
        with open(path, "a") as file:
            return file.write("called")

    return effect, path.read_text


def advance_an_iterator(_):
    counter = itertools.count(1)
    return lambda: next(counter), lambda: next(counter)


def draw_numbers(_):
    own, numpys = random.Random(0), np.random.default_rng(0)
    np.random.seed(0), random.seed(0)

    def effect():
        return own.random() + float(numpys.random()) + np.random.rand() + random.random()

    return effect, effect


def update_arrays(_):
    array, tensor = np.zeros(1), torch.zeros(())

    def effect():
        array[0] += 1
        return tensor.add_(1) * 2

    return effect, lambda: (array.item(), tensor)


@pytest.mark.parametrize("make", [write_a_file, advance_an_iterator, draw_numbers, update_arrays])
def test_compiling_a_forward_has_no_effect(make, tmp_path):
    def scenario(compile):
        effect, outcome = make(tmp_path / "log")

        @trace_mlir.function
        class Scale(Function):
            forward = staticmethod(lambda ctx, x: x * effect())
            backward = staticmethod(lambda ctx, grad: grad)

        return compile(lambda x: Scale.apply(x.sin()).cos())(leaf(4)), outcome()

    observe(scenario, fullgraph=make in (draw_numbers, update_arrays))


@pytest.mark.parametrize("read", ["calls", "log", "gain"])
def test_the_frame_reads_what_a_forward_has_just_written(read):
    def scenario(compile):
        state = SimpleNamespace(calls=0, log=[], gain=2)

        @trace_mlir.function
        class Count(Function):
            @staticmethod
            def forward(ctx, x):
                state.calls += 1
                state.log.append(None)
                return x * 2

            backward = staticmethod(lambda ctx, grad: grad)

        def model(x):
            y = Count.apply(x.sin()).exp()
            return y * (len(state.log) if read == "log" else getattr(state, read))

        model.__code__ = model.__code__.replace(co_name=read)  # Trace remembers by the code
        run = compile(model)
        return [run(leaf(4)) for _ in range(3)], state.calls

    assert observe(scenario, fullgraph=read == "gain").graphs == 1 or read != "gain"


@pytest.mark.parametrize("use", [as_function, as_hook])
def test_a_backward_sees_that_autocast_has_ended(use):
    def scenario(compile):
        x, model = leaf(4), use(lambda grad: grad * (5 if torch.is_autocast_enabled("cpu") else 2))
        with torch.autocast("cpu"):
            output = compile(model)(x)
        return gradients(output, x)

    observe(scenario, fullgraph=True)


def test_compiling_a_forward_silences_only_its_own_prints(capsys):
    def report():
        print("forward")
        thread = threading.Thread(target=print, args=["thread"])
        thread.start(), thread.join()

    @trace_mlir.function
    class Loud(Function):
        forward = staticmethod(lambda ctx, x: report() or x * 2)
        backward = staticmethod(lambda ctx, grad: grad)

    torch.compile(lambda x: Loud.apply(x.sin()), backend="trace", fullgraph=True)(leaf(4))
    printed = capsys.readouterr().out.split()
    assert printed.count("forward") == 1 < printed.count("thread")
