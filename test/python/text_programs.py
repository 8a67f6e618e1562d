"""Programs that are compiled from text, for tests that Dynamo would only make slow."""

import torch
from trace_mlir import _native


def compile_text(source, **hosts):
    options = _native.CompileOptions(cuda=_native.driver_uses_host_memory())
    return _native.CompiledGraph(source, options, [], hosts, None)


def scaled_square(scale):
    """`scale * x * x`, for a vector. Each scale has kernels of its own."""
    return compile_text(f"""
        !t = tensor<?xf32>
        trace.func @f(%x: !t {{trace.requires_grad}}) -> !t {{
          %scale = trace.full_like %x, {scale}.0 : !t
          %square = trace.mul %x, %x : !t
          %y = trace.mul %square, %scale : !t
          trace.return %y : !t
        }}""")


def check_scaled_square(function, scale, length=19):
    x = torch.rand(length, requires_grad=True)
    (y,) = function(x)
    assert torch.allclose(y, scale * x * x)
    assert torch.allclose(torch.autograd.grad(y, x, torch.ones(length))[0], 2 * scale * x)
