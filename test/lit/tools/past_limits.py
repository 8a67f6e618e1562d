"""past_limits.py TOOL [NAME...]: gives a tool text that is far past each limit.

It prints the first error, which must come within a cap on memory and CPU time.
"""

import os
import resource
import subprocess
import sys

T = "tensor<f32>"


def trace(body="", arguments=f"%x: {T}"):
    return f"trace.func @f({arguments}) {{\n{body}\ntrace.return\n}}"


def sized(*sizes):
    shape = "?x" * len(sizes)
    return trace(arguments=f"%x: tensor<{shape}f32, #trace.sizes<[{', '.join(sizes)}]>>")


def hooks(depth):
    opening, closing = f"trace.hook %x : {T} bwd(%x: {T}) {{\n", f"trace.yield %x : {T} }}\n"
    return trace(opening * depth + closing * depth)


TEXTS = {
    "length": "\n" * (129 << 20),
    "ops": trace("trace.none\n" * 300_000),
    "brackets": "#deep = " + "[" * 1_000_000,
    "function types": "!deep = " + "tuple<() -> " * 1_000_000,
    "regions": hooks(65),
    "rank": trace(arguments=f"%x: tensor<{'1x' * 33}f32>"),
    "huge rank": trace(arguments=f"%x: tensor<{'1x' * 1_000_000}f32>"),
    "elements": trace(arguments=f"%x: tensor<{'4294967296x' * 2}f32>"),
    "factors": sized(" * ".join(["s0"] * 1_000_000)),
    "terms": sized(" + ".join(f"s{i} * s{j}" for i in range(1000) for j in range(100))),
    "product": sized(*(f"s{i} + 1" for i in range(32))),
    "lists": f"#deep = {'[' * 9}{']' * 9}\n" + trace('trace.aten "f"(#deep) : () -> ()'),
    "array": "#index = array<index: 1>",
    "within": "// " + "(" * 300 + f'\n#text = "\\"{"[" * 300}"\n' + hooks(64),
}


def cap():
    # A sanitizer takes terabytes of addresses, and far more time.
    if "ASAN_OPTIONS" not in os.environ:
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


for name in sys.argv[2:] or TEXTS:
    run = subprocess.run(
        [sys.argv[1], "-"], input=TEXTS[name], text=True, capture_output=True, preexec_fn=cap
    )
    print(f"{name}: status {run.returncode}:", run.stderr.partition("\n")[0][-300:])
