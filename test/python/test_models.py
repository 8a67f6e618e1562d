"""Hugging Face's models, in each mode. `--all-modes` runs every combination, not just a spread."""

import importlib
import itertools
import re
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import torch
from checks import compile_with_trace
from models import MODELS, use_checkpoints
from trace_mlir import record
from trace_mlir.description import describe

STEPS = 20
#: Matmul, convolution, pooling and attention.
LIBRARY = re.compile(r"aten::(b?mm$|convolution|.*pool|_scaled_dot_product)")
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
#: For float32, relative to the norm of all the gradients, or of the logits.
TOLERANCE = 1e-4


class Mode(NamedTuple):
    model: str
    precision: str
    dropout: bool = False
    #: Gradient checkpointing, and two batches to a step.
    checkpoints: bool = False

    def __str__(self):
        flags = (name for name in ("dropout", "checkpoints") if getattr(self, name))
        return "-".join([self.model, self.precision, *flags])


SPREAD = [
    Mode("gpt2", "f32", dropout=True, checkpoints=True),
    Mode("llama", "bf16", checkpoints=True),
    Mode("bert", "f16", dropout=True),
    Mode("t5", "f32", checkpoints=True),
    Mode("vit", "f16"),
    Mode("resnet", "f32"),
]
ON_EACH_TARGET = (SPREAD[0], SPREAD[-1])


def pytest_generate_tests(metafunc):
    everything, both = metafunc.config.getoption("--all-modes"), (False, True)
    if "mode" in metafunc.fixturenames:
        modes = itertools.starmap(Mode, itertools.product(MODELS, DTYPES, both, both))
        cases = [
            pytest.param(mode, id=str(mode), marks=[pytest.mark.kernels] * (mode in ON_EACH_TARGET))
            for mode in (modes if everything else SPREAD)
        ]
        metafunc.parametrize("mode", cases)
    if "without_grad" in metafunc.fixturenames:
        cases = itertools.product(MODELS, ("no_grad", "inference_mode"))
        spread = [("llama", "inference_mode"), ("resnet", "no_grad")]
        metafunc.parametrize(("name", "without_grad"), list(cases) if everything else spread)


def uncompiled(model, **_):
    return model


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def assert_near(actual, expected, tolerance):
    assert (actual - expected).norm() <= tolerance * expected.norm()


def assert_all_is_compiled(watch):
    assert watch.traces and not watch.missed
    for source in watch.traces:
        trace, _ = describe(*source)
        calls = {step.name for step in trace.forward + trace.backward if step.kind != "kernel"}
        assert not {name for name in calls if not LIBRARY.match(name)}


class Training:
    def __init__(self, mode, device, compile):
        torch.manual_seed(0)
        self.mode, self.device = mode, device
        self.model, make_batch = MODELS[mode.model](0.25 * mode.dropout)
        self.model.to(device).train()
        if mode.checkpoints:
            use_checkpoints(self.model)
        self.batches = [
            {name: tensor.to(device) for name, tensor in make_batch().items()}
            for _ in range(1 + mode.checkpoints)
        ]
        self.forward = compile(self.model)
        self.parameters = list(self.model.parameters())
        self.optimizer = torch.optim.SGD(self.parameters, lr=0.02)
        # The first two steps overflow.
        self.scaler = torch.amp.GradScaler(
            device, 2.0**40, backoff_factor=2.0**-17, enabled=mode.precision == "f16"
        )

    def losses(self):
        precision = self.mode.precision
        for batch in self.batches:
            with torch.autocast(self.device, DTYPES[precision], enabled=precision != "f32"):
                loss = self.forward(**batch).loss.float() / len(self.batches)
            yield loss

    def backward(self):
        """The loss and the gradients."""
        self.optimizer.zero_grad()
        total = 0
        for loss in self.losses():
            self.scaler.scale(loss).backward()
            total += loss.detach()
        gradients = flat(p.grad for p in self.parameters)
        return total, gradients / self.scaler.get_scale()

    def step(self):
        loss, gradients = self.backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss, gradients

    def loss_after(self, change, seed):
        before = flat(self.parameters)
        torch.nn.utils.vector_to_parameters(before + change, self.parameters)
        torch.manual_seed(seed)
        loss = sum(self.losses()).detach()
        torch.nn.utils.vector_to_parameters(before, self.parameters)
        return loss


def check_follows_eager(compiled, eager):
    for _ in range(STEPS):
        for actual, expected in zip(compiled.step(), eager.step(), strict=True):
            assert_near(actual, expected, TOLERANCE)
    for actual, expected in zip(compiled.model.buffers(), eager.model.buffers(), strict=True):
        assert_near(actual.float(), expected.float(), TOLERANCE)


def check_is_as_accurate_as_eager(compiled, eager):
    """Half types drift apart, so each step starts from the same weights, and float32 judges."""
    exact = Training(eager.mode._replace(precision="f32"), eager.device, uncompiled)
    errors = []
    for _ in range(STEPS):
        for other in (eager, exact):
            other.model.load_state_dict(compiled.model.state_dict())
        (loss, gradients), (expected_loss, expected) = compiled.step(), eager.step()
        assert_near(loss, expected_loss, 0.02)
        assert gradients.isfinite().all() == expected.isfinite().all()
        if expected.isfinite().all():
            truth = exact.backward()[1]
            errors.append([(each - truth).norm() / truth.norm() for each in (gradients, expected)])
    error, eagers_error = torch.tensor(errors).median(0).values
    assert error <= 2 * eagers_error


def check_dropout(compiled, eager):
    """The masks are not eager's. They must repeat, be the same in both directions, and train."""
    losses, expected = ([each.step()[0] for _ in range(STEPS)] for each in (compiled, eager))
    assert_near(sum(losses), sum(expected), 0.1)

    def backward(seed):
        torch.manual_seed(seed)
        return compiled.backward()

    (loss, gradients), (again, same), (other, _) = map(backward, (1, 1, 2))
    assert loss == again != other and torch.equal(gradients, same)
    # A change along the gradient must move the loss as far as the gradient says.
    rises = {"f32": (0.002, 0.01), "bf16": (0.1, 0.2), "f16": (0.01, 0.1)}
    rise, tolerance = rises[compiled.mode.precision]
    change = gradients * rise / gradients.square().sum()
    measured = (compiled.loss_after(change, 1) - compiled.loss_after(-change, 1)) / 2
    assert measured.item() == pytest.approx(rise, rel=tolerance)


# Llama's attention sets a context variable, at which Dynamo would give up on a checkpoint.
@torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=True)
def test_trains(mode, device):
    eager = Training(mode, device, uncompiled)
    compiled = Training(mode, device, compile_with_trace)
    with record.watching() as watch:
        if mode.dropout:
            check_dropout(compiled, eager)
        elif mode.precision == "f32":
            check_follows_eager(compiled, eager)
        else:
            check_is_as_accurate_as_eager(compiled, eager)
    assert compiled.scaler.get_scale() == (2.0**6 if mode.precision == "f16" else 1)
    # T5 sets `requires_grad` inside a checkpoint, at which PyTorch 2.11 breaks the graph.
    if any("setattr() on Tensor.requires_grad" in entry.reason for entry in watch.missed):
        watch.missed = {x: None for x in watch.missed if x.kind is not record.Kind.GRAPH_BREAK}
    elif not (mode.checkpoints and mode.model == "resnet"):  # each of those is a trace
        assert len(watch.traces) == 1
    assert_all_is_compiled(watch)


def test_runs_without_grad(name, without_grad, device):
    model, make_batch = MODELS[name](0.25)
    model.to(device).eval()
    with getattr(torch, without_grad)(), record.watching() as watch:
        batch = {name: tensor.to(device) for name, tensor in make_batch().items()}
        actual, expected = compile_with_trace(model, fullgraph=True)(**batch), model(**batch)
    assert_near(actual.logits, expected.logits, TOLERANCE)
    assert_near(actual.loss, expected.loss, TOLERANCE)
    assert actual.logits.is_inference() == expected.logits.is_inference()
    assert not actual.logits.requires_grad
    assert_all_is_compiled(watch)


def test_the_example_trains_under_hugging_faces_trainer(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    example = importlib.import_module("quantised_gpt2")
    original, make_batch = MODELS["gpt2"](0)
    original.save_pretrained(tmp_path)
    rows = [{"input_ids": row, "labels": row} for row in make_batch()["input_ids"]]
    batch, settings = example.collate(rows, "cpu"), SimpleNamespace(steps=8, batch=2, rate=0.01)
    model = example.load_model(tmp_path, bits=4)
    before = model(**batch).loss
    with record.watching() as watch:
        example.train_with_trainer(model, rows, settings)
    assert_all_is_compiled(watch)
    assert model.forward(**batch).loss < 0.9 * before
    # Rounding has no gradient, so this weight moves only through the Function's own backward.
    weights = [each.transformer.h[0].mlp.c_fc.weight for each in (model, original)]
    assert (weights[0] - weights[1]).abs().max() > 0.01
