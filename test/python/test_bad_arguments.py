"""A wrong option or argument is an error that names it."""

import pytest
import torch
import trace_mlir
from checks import compile_with_trace


def sine(x):
    return x.sin()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"passes": ["cse"]}, "the option 'passes' must be a string"),
        ({"plugins": "one.so"}, "the option 'plugins' must be a list of paths"),
        ({"cuda_graphs": "no"}, "the option 'cuda_graphs' must be True or False"),
        ({"cpu": "abacus"}, "it knows .*x86-64-v3"),
        ({"passes": "trace-autocast{width=1}"}, r"(?s)no such option width.*trace-autocast\{\w+="),
    ],
)
def test_a_wrong_option(options, message):
    with pytest.raises(RuntimeError, match=message):
        compile_with_trace(sine, options=options)(torch.ones(2))


def test_a_wrong_value_of_trace_strict(monkeypatch):
    monkeypatch.setenv("TRACE_STRICT", "false")
    with pytest.raises(RuntimeError, match="TRACE_STRICT must be 0 or 1, but is 'false'"):
        compile_with_trace(sine)(torch.ones(2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": 3}, "f must be a function"),
        ({"args": ()}, "args do not fit f: missing a required argument: 'x'"),
        ({"path": None}, "path must be a path"),
        ({"options": {"cpu": 3}}, "the option 'cpu' must be the name of a CPU"),
    ],
)
def test_a_wrong_argument_of_export(tmp_path, change, message):
    with pytest.raises(TypeError, match=message):
        trace_mlir.export(**{"f": sine, "args": (torch.ones(2),), "path": tmp_path / "f"} | change)


def test_a_wrong_argument_of_load():
    with pytest.raises(TypeError, match="path must be a path"):
        trace_mlir.load(3)
