"""trace-run and NumPy read each other's files."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from trace_mlir import _native

TOOL = Path(_native.__file__).parents[2] / "bin" / "trace-run"
pytestmark = pytest.mark.tools
SOURCE = """
!m = tensor<?x?xbf16>
!i = tensor<ui8>
trace.func @f(%x: !m {trace.requires_grad}, %n: !i) -> (!m, !i) {
  %y = trace.mul %x, %x : !m
  %m = trace.add %n, %n : !i
  trace.return %y, %m : !m, !i
}
"""


def run(folder, *options):
    command = [TOOL, "-", "--input=x.npy", "--input=n.npy", *options]
    return subprocess.run(command, input=SOURCE, cwd=folder, text=True, capture_output=True)


def test_values_go_in_and_come_out(tmp_path):
    x = np.arange(6.0).reshape(3, 2).T
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "n.npy", np.int64(21))
    assert run(tmp_path, "--cotangent=x.npy", "--output-dir=out/put").stderr == ""
    found = {path.stem: np.load(path) for path in (tmp_path / "out/put").iterdir()}
    expected = {"result0": x * x, "result1": 42, "gradient0": 2 * x * x}
    np.testing.assert_equal(found, expected)
    assert (found["result0"].dtype, found["result1"].dtype) == (np.float32, np.uint8)


@pytest.mark.parametrize(
    ("value", "cut", "message"),
    [
        (np.int8(-1), None, "its values do not fit Byte"),
        (np.complex64(1), None, "it holds '<c8'"),
        (np.ones([1] * 33), None, "its rank is above 32"),
        (np.int32(1), -1, "its shape needs 4 bytes, but it has 3"),
        (np.int32(1), 20, "its header has no plain 'descr'"),
    ],
)
def test_a_file_that_does_not_fit_is_an_error(tmp_path, value, cut, message):
    np.save(tmp_path / "x.npy", np.ones((2, 2)))
    np.save(tmp_path / "n.npy", value)
    (tmp_path / "n.npy").write_bytes((tmp_path / "n.npy").read_bytes()[:cut])
    assert f"argument 1: cannot read 'n.npy': {message}" in run(tmp_path).stderr
