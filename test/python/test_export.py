import itertools
import re
import sys
from pathlib import Path

import pytest
import torch
import trace_mlir
from torch import nn
from trace_mlir import ExportError, LoadError

SAVED = Path(__file__).parent / "saved"


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return grad.clamp(-0.5, 0.5) + 1  # not linear, and not 0 for zeros


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 4)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return Clip.apply(self.layer(x)).sin().sum(1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "f.trace"


@pytest.fixture
def saved(path):
    def export_and_load(f, *args, **options):
        trace_mlir.export(f, args, path, **options)
        return trace_mlir.load(path)

    return export_and_load


def leaves(*shapes, device="cpu"):
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def subsets(items):
    sizes = range(1, len(items) + 1)
    return [chosen for size in sizes for chosen in itertools.combinations(items, size)]


def gradients(f, inputs, used, wanted):
    outputs = f(*inputs)
    loss = sum((outputs[i] * (i + 2)).sum() for i in used)
    return outputs, torch.autograd.grad(loss, [inputs[i] for i in wanted], allow_unused=True)


@pytest.mark.kernels
def test_a_module_trains_as_in_eager_at_any_batch_size(saved, device):
    net = Net().to(device)
    loaded = saved(net, torch.randn(5, 3, device=device), dynamic=True)
    assert net.calls == 0
    optimizers = [torch.optim.SGD(f.parameters(), lr=0.1) for f in (net, loaded)]
    for rows in (5, 2, 1, 37):
        x = torch.randn(3, rows, device=device).t()
        for f, optimizer in zip((net, loaded), optimizers, strict=True):
            optimizer.zero_grad()
            f(x).sum().backward()
            optimizer.step()
    torch.testing.assert_close(loaded.state_dict(), dict(net.state_dict()))


def test_any_cotangents_and_any_wanted_gradients(saved):
    def f(x, y, z):
        cell = Clip.apply(x * y)
        # The slope of the root is NaN or infinite, so even a cotangent of zeros would show.
        return cell, cell.tanh() * y, (z * 0).sqrt() + x

    inputs = leaves(4, 4, 4)
    loaded = saved(f, *inputs)
    for used, wanted in itertools.product(subsets(range(3)), repeat=2):
        found, expected = (gradients(g, inputs, used, wanted) for g in (loaded, f))
        torch.testing.assert_close(found, expected, equal_nan=True)

    def watched(g):
        cell, hidden, _ = g(*inputs)
        inner = torch.autograd.grad(hidden.sum(), cell, retain_graph=True)
        cell.register_hook(lambda grad: grad * 3)
        return inner, torch.autograd.grad((cell + hidden).sum(), inputs[:2])

    torch.testing.assert_close(watched(loaded), watched(f))


def test_an_effect_runs_only_when_the_engine_needs_its_backward(saved):
    class Count(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, count):
            ctx.count = count
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            ctx.count.add_(1)
            return grad * 2, None

    def f(x, y, count):
        return Count.apply(x, count) * y, y.exp()

    x, y = leaves(3, 3)
    loaded = saved(f, x, y, torch.zeros(()))
    for used, wanted in itertools.product(subsets(range(2)), repeat=2):
        counts = torch.zeros(()), torch.zeros(())
        found = [
            gradients(g, (x, y, n), used, wanted) for g, n in zip((loaded, f), counts, strict=True)
        ]
        torch.testing.assert_close(*found)
        assert counts[0] == counts[1]


def test_results_that_are_views_inputs_or_hooked(saved):
    def f(unused, x):
        y = x.exp()
        y.register_hook(lambda grad: grad * 5)
        return x, y.t(), y

    inputs = leaves(1, (2, 3))
    loaded = saved(f, *inputs)
    torch.testing.assert_close(*(gradients(g, inputs, range(3), [1]) for g in (loaded, f)))


def test_dynamos_own_marks_make_a_size_dynamic(saved):
    x = torch.ones(4, 2)
    torch._dynamo.mark_dynamic(x, 0)
    assert saved(lambda x: x.sum(0), x)(torch.ones(9, 2)).tolist() == [9, 9]


def test_a_call_is_checked_against_what_tracing_assumed(saved):
    def f(x, y):
        return x * y * x.size(0) if x.size(0) > 4 and x.size(0) % 3 != 1 else x - y

    loaded = saved(
        f, torch.ones(6, 2), torch.ones(6, 2, requires_grad=True), dynamic={0: [0], 1: [-2]}
    )
    for rows in (1, 9):
        x = torch.randn(rows, 2)
        torch.testing.assert_close(loaded(x, x), f(x, x))
    x = torch.ones(6, 2)
    for arguments, message in [
        ((x[:3], x[:3]), r"saved for args\[0\].size\(0\) >"),
        (
            (torch.ones(7, 2),) * 2,
            r"saved for .*Mod\(args\[0\].size\(0\), 3\).* \[7, 2\], \[7, 2\]",
        ),
        ((x, x[:5]), r"args\[1\].size\(0\) == args\[0\].size\(0\)"),
        ((x[:, :1], x), r"args\[0\].size\(1\) == 2"),
        ((x, x.double()), "argument 1 of f must be Float of rank 2, but is Double"),
        ((x, x.to("meta")), "argument 1 of f must be on cpu"),
        ((x, 2), "argument 1 of f must be a tensor"),
        ((x, "2"), "argument 1 must be a tensor or an integer, but is a str"),
        ((x, 2**64), "argument 1 does not fit in 64 bits"),
        ((x,), "takes 2 arguments, but got 1"),
        ((x.clone().requires_grad_(), x), "argument 0 of f requires grad, but did not"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            loaded(*arguments)
    y = x.clone().requires_grad_()
    with pytest.raises(RuntimeError, match="does not support create_graph=True"):
        torch.autograd.grad(loaded(x, y).sum(), y, create_graph=True)


@torch.library.custom_op("test_export::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)
twice.register_autograd(lambda ctx, grad: grad * 2)
log, kept = [], {"total": torch.zeros(3), "calls": 0}


def spy(grad):
    log.append(grad.tolist())


class Talk(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        spy(grad)
        return grad


def hooked(x, hook):
    y = x.sin()
    y.register_hook(hook)
    return y.cos()


def keeps(x):
    kept["y"] = x.sin()
    return x.cos()


def accumulates(x):
    kept["total"] = kept["total"] + x
    return kept["total"]


def counts(x):
    kept["calls"] += 1
    return x * kept["calls"]


opaque_spy = trace_mlir.opaque(spy)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: twice(x), r"operator test_export::twice at .*test_export.py:\d+ needs Python"),
        (lambda x: hooked(x, opaque_spy), "spy needs Python"),
        (lambda x: hooked(x, lambda grad: spy(x)), "<lambda> needs Python"),
        (lambda x: (x.register_hook(spy), x.sin())[1], "spy.* needs Python"),
        (lambda x: Talk.apply(x), "Talk needs Python"),
        (accumulates, "assigns to Python state that it reads"),
        (counts, "assigns to Python state that it reads"),
        (keeps, "keeps a tensor that it does not return"),
        (lambda x: x.sin() if x.sum() > 0 else x, "cannot be traced as one graph"),
        (lambda x: {"y": x.sin()}, "must return a tensor"),
        (
            lambda x: [(x * i).sin() for i in range(9)],
            "9 differentiable results need more than 256",
        ),
    ],
)
def test_what_needs_python_is_refused_by_name(path, f, message):
    with pytest.raises(ExportError, match=message):
        trace_mlir.export(f, leaves(3), path)
    assert not path.exists()


def test_wrong_requests(path):
    x = torch.ones(3)
    for arguments, options, error, message in [
        (x, {}, TypeError, "tuple of tensors"),
        ((x,), {"dynamic": {0: [1]}}, ValueError, "dynamic must be"),
        ((x,), {"devices": "cpu"}, ValueError, "devices must be"),
        ((x,), {"options": {"fast": 1}}, ValueError, "no option 'fast'"),
        ((x,), {"dynamic": {0: [0]}}, ExportError, "cannot be dynamic: the code needs 3"),
    ]:
        with pytest.raises(error, match=message):
            trace_mlir.export(lambda x: x.view(3, 1) * 2, arguments, path, **options)
    with pytest.raises(FileNotFoundError):
        trace_mlir.export(torch.sin, (x,), path / "absent")


def test_a_file_for_a_newer_cpu_or_another_device_says_so(path):
    trace_mlir.export(torch.sin, (torch.ones(99),), path, options={"cpu": "x86-64-v4"})
    # This CPU may have every real feature.
    file = path.read_bytes().replace(b"avx512bw", b"avx9000z")
    checksum = 0xCBF29CE484222325
    for byte in file[20:]:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    path.write_bytes(file[:12] + checksum.to_bytes(8, "little") + file[20:])
    with pytest.raises(LoadError, match=r"CPU features that this machine lacks: .*avx9000z"):
        trace_mlir.load(path)
    with pytest.raises(LoadError, match="has no code for cuda; it was saved for cpu"):
        trace_mlir.load(path, "cuda")


def test_a_damaged_file_is_an_error(path):
    good = (SAVED / "version-1.trace").read_bytes()
    for contents, message in [
        (b"", "not a program that Trace saved"),
        (good[:12], "ends inside its header"),
        (good[:-1], "checksum does not match"),
        (good[:900] + bytes([good[900] ^ 1]) + good[901:], "checksum does not match"),
        (good[:8] + b"\x63" + good[9:], "has format version 99, but this Trace reads version"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(LoadError, match=f"{re.escape(str(path))}.*{message}"):
            trace_mlir.load(path)
    for absent, message in [(path / "absent", "Not a directory"), (path.parent, "Is a directory")]:
        with pytest.raises(LoadError, match=message):
            trace_mlir.load(absent)


@pytest.mark.kernels
@pytest.mark.parametrize("file", sorted(SAVED.glob("*.trace")), ids=lambda file: file.name)
def test_the_files_of_each_format_version_still_run(file, device):
    """Run this module as a script to write the one for a new version."""
    target = "cuda" if trace_mlir._native.driver_uses_host_memory() else device
    loaded, net = trace_mlir.load(file, target), Net().to(device)
    net.load_state_dict(loaded.state_dict())
    x = torch.randn(7, 3, device=device, requires_grad=True)
    results = [(y, torch.autograd.grad(y.sum(), x)) for y in (loaded(x), net(x))]
    torch.testing.assert_close(*results)


if __name__ == "__main__":
    # A file holds its source lines, so the module is compiled again under a name with no folder.
    source = Path(__file__).read_text()
    portable = {"__name__": "portable", "__file__": "test_export.py"}
    exec(compile(source[: source.index("@pytest.fixture")], "test_export.py", "exec"), portable)
    trace_mlir.export(
        portable["Net"](),
        leaves((5, 3)),
        sys.argv[1],
        dynamic=True,
        devices=["cpu", "cuda"],
        options={"cpu": "x86-64"},
    )
