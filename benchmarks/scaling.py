"""Measures how compiling and running a trace, in both directions, grows with its number of ops.

Each figure is the CPU time and the peak memory of one `trace-run`, less those of a tiny trace.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

TRACE_RUN = Path(__file__).parents[1] / "build" / "bin" / "trace-run"


class Trace:
    """Text in which every tensor has the type `!t`, unless it says otherwise."""

    def __init__(self):
        self.arguments, self.lines, self.ops = [], [], 0

    def argument(self, kind="!t {trace.requires_grad}"):
        self.arguments.append(f"%a{len(self.arguments)}: {kind}")
        return f"%a{len(self.arguments) - 1}"

    def op(self, text, ops=1, results=1):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name}:{results} = trace.{text}" if results else f"trace.{text}")
        self.ops += ops
        return name + "#0"

    def pointwise(self, name, *operands):
        return self.op(f"{name} {', '.join(operands)} : !t")

    def text(self, results):
        types = ", ".join(["!t"] * len(results))
        return "\n".join(
            [
                "!t = tensor<32x32xf32>\n!column = tensor<32x1xf32>",
                "!wide = tensor<16x64xf32>\n!tall = tensor<64x16xf32>",
                f"trace.func @f({', '.join(self.arguments)}) -> ({types}) {{",
                *self.lines,
                f"trace.return {', '.join(results)} : {types}\n}}",
            ]
        )


def chain(trace, ops):
    """No two kernels are alike."""
    x = trace.argument()
    while trace.ops < ops:
        factor = trace.op(f"full {1 + trace.ops / 1e6} : !t")
        x = trace.pointwise("tanh", trace.pointwise("mul", x, factor))
    return [x]


def shared(trace, ops):
    x, weight, bias = (trace.argument() for _ in range(3))
    while trace.ops < ops:
        x = trace.pointwise("tanh", trace.pointwise("add", trace.pointwise("mul", x, weight), bias))
    return [x]


def layers(trace, ops):
    """Each layer has a weight of its own."""
    x = trace.argument()
    while trace.ops < ops:
        square = trace.pointwise("mul", x, x)
        total = trace.op(f"reduce sum {square} : !t -> !column")
        factor = trace.op(f"broadcast {trace.op(f'rsqrt {total} : !column')} : !column -> !t")
        normal = trace.pointwise("mul", x, factor)
        y = trace.op(f"matmul {normal}, {trace.argument()} : (!t, !t) -> !t")
        x = trace.pointwise("add", x, trace.pointwise("mul", y, trace.pointwise("sigmoid", y)))
    return [x]


def wide(trace, ops):
    """Independent inputs and outputs."""
    results = []
    while trace.ops < ops:
        x = trace.argument()
        for name in ("sin", "exp", "tanh", "neg", "sigmoid") * 2:
            x = trace.pointwise(name, x)
        results.append(x)
    return results


def steps(trace, ops):
    """A recurrence that slices its input, and stacks its states, which are then sliced again."""
    count = max(ops // 6, 1)
    long = f"tensor<{32 * count}x32xf32>"
    sequence, state = trace.argument(long + " {trace.requires_grad}"), trace.argument()
    for _ in range(2):
        states = []
        for step in range(count):
            part = trace.op(f"slice {sequence} dim 0 from {32 * step} : {long} -> !t")
            state = trace.pointwise("tanh", trace.pointwise("mul", state, part))
            states.append(state)
        types = ", ".join(["!t"] * count)
        sequence = trace.op(f"concat {', '.join(states)} dim 0 : ({types}) -> {long}")
    return [trace.op(f"slice {trace.op(f'exp {sequence} : {long}')} dim 0 from 0 : {long} -> !t")]


def functions(trace, ops):
    """Functions and hooks."""
    x = trace.argument()
    backward = "%d = trace.mul %y, %g : !t  trace.yield %d : !t"
    while trace.ops < ops:
        x = trace.op(
            f"autograd_function_apply({x}) : (!t) -> !t"
            " fwd(%x: !t) { %y = trace.tanh %x : !t  trace.yield %y, %y : !t, !t }"
            f" bwd(%y: !t, %g: !t) {{ {backward} }}",
            ops=5,
        )
        x = trace.op(
            f"hook {x} : !t bwd(%g: !t) {{ %d = trace.sin %g : !t trace.yield %d : !t }}", 3
        )
    return [x]


def stores(trace, ops):
    """An optimizer's updates of many buffers, and many updates of one."""
    x, total = trace.argument(), trace.argument("!t")
    while trace.ops < ops:
        x = trace.pointwise("tanh", x)
        for buffer in (trace.argument("!t"), total):
            updated = trace.pointwise("add", trace.pointwise("sin", buffer), x)
            trace.op(f"store {updated} into {buffer} {{no_grad}} : !t", results=0)
    return [x]


def views(trace, ops):
    """Views of views that do not cancel, of a tensor that is then overwritten."""
    x = trace.argument()
    view = base = trace.pointwise("sin", x)
    while trace.ops < ops:
        view = trace.op(f'aten "aten::t"({view}) : (!t) -> !t')
        view = trace.op(f'aten "aten::view"({view}, [16, 64]) : (!t) -> !wide')
        view = trace.op(f'aten "aten::t"({view}) : (!wide) -> !tall')
        view = trace.op(f'aten "aten::view"({view}, [32, 32]) : (!tall) -> !t')
    trace.op(f"store {trace.pointwise('cos', x)} into {base} : !t", results=0)
    return [trace.pointwise("sin", view)]


SHAPES = {
    shape.__name__: shape
    for shape in (chain, shared, layers, wide, steps, functions, stores, views)
}


def source(shape, ops):
    trace = Trace()
    return trace.text(shape(trace, ops))


def measure(text):
    """CPU seconds and MiB."""
    environment = {**os.environ, "TRACE_CACHE_MIB": "0", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        [TRACE_RUN, "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment
    ) as run:
        run.stdin.write(text.encode())
        run.stdin.close()
        _, status, usage = os.wait4(run.pid, 0)
    if status != 0:
        sys.exit(f"trace-run ended with status {os.waitstatus_to_exitcode(status)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    idle_time, idle_memory = measure(source(chain, 1))
    print(f"{'ops':10}", *(f"{ops:20,}" for ops in options.ops))
    for name in options.only:
        print(f"{name:10}", end="")
        for ops in options.ops:
            time, memory = measure(source(SHAPES[name], ops))
            print(f"{time - idle_time:9.1f} s{memory - idle_memory:6.0f} MiB", end="", flush=True)
        print()
