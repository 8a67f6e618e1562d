"""A quick run of the random programs. `./dev fuzz` makes a long one."""

from dataclasses import replace

import pytest
import torch
from fuzzing.comparison import compare, fails_like, in_eager, judge, random_program
from fuzzing.program import Input, Program
from fuzzing.shrinking import shrink


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(100))
def test_matches_eager(seed, device):
    program, expected = random_program(seed, device)
    verdict = judge(program, expected, device)
    assert verdict.kind != "wrong", f"{verdict.detail}\n{program}"


@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float64, 1e-8), (torch.float32, 1e-4), (torch.bfloat16, 0.25)]
)
def test_one_wrong_element_is_not_taken_for_rounding(dtype, error):
    source = "def program(x):\n    return x.tanh() + 2,\n"
    program = Program(source, ({"x": Input((5, 7), dtype)},))
    actual, expected = in_eager(program), in_eager(program)
    actual["output 0 of call 0"][3, 4] *= 1 + error
    assert "at (3, 4) and 0 more" in compare(program, "cpu", actual, expected).detail


def test_a_failure_shrinks():
    # Only Trace's random numbers differ from eager's.
    source = """
def program(x, y):
    v0 = (x * y).sin()
    torch.manual_seed(0)
    v1 = v0.softmax(0) + torch.rand_like(x)
    return v1.exp(), v0
"""
    inputs = {name: Input((8, 3), torch.float32, layout="sliced") for name in "xy"}
    program = Program(source, (inputs,))
    program = replace(program, settings=replace(program.settings, passes=("cse",)))
    verdict = judge(program, in_eager(program))
    assert verdict.kind == "wrong"
    small = shrink(program, lambda smaller: fails_like(verdict, smaller))
    assert "rand_like" in small.source
    assert not {"softmax", "sin", "exp"} & set(small.source.replace("(", ".").split("."))
    assert [x.shape for x in small.calls[0].values()] == [(1, 1)]
    assert small.settings.passes == ()
