"""Writes a random PyTorch program from a seed, running each line to learn its shapes."""

import math
import random
import re
from dataclasses import replace

import torch

from .formulas import ALONG, BINARY, PARTIAL, UNARY, formula, function_class
from .program import HEADER, Input, Program, Settings

SIZES = [1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 31, 32, 33, 40, 64, 65, 100, 129, 300]
FLOATS = [torch.float64, torch.float32, torch.bfloat16, torch.float16]
PASSES = ["cse", "canonicalize", "trace-differentiate", "trace-rematerialize", "trace-autocast"]
#: Above this many elements, a value is not made any larger.
LARGE = 50_000


def _cpus():
    capability = torch.backends.cpu.get_cpu_capability()
    return [None, "x86-64"] + ["x86-64-v3"] * (capability in ("AVX2", "AVX512"))


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick_from, self.chance = self.random.choice, lambda p: self.random.random() < p
        dtype = self.random.choices(FLOATS, [9, 7, 2, 1])[0]
        self.dtypes = [dtype, self.pick_from(FLOATS)] if self.chance(0.25) else [dtype]
        self.values = self.random.choices(["normal", "ties", "special"], [6, 2, 2])[0]
        self.definitions, self.lines, self.names, self.unary_functions = [], [], [], []
        #: Each line; or an input, with expressions for its shape and bound.
        self.recipe = []
        self.scope, self.inputs, self.updatable = {}, {}, []
        exec(HEADER, self.scope)

    def program(self):
        shape = self.scope["shape"] = self.first_shape()
        self.new_input("shape")
        moves = [self.unary, self.binary, self.reduction, self.view] * 4
        moves += [self.function, self.hook, self.update, self.indexing, self.along] * 2
        moves += [self.concat, self.matmul, self.convert, self.integers, self.layer, self.region]
        moves += [self.put, self.library_call]
        for _ in range(self.random.randint(2, 12)):
            self.pick_from(moves)(self.pick())
        outputs = [self.names[-1], *(self.pick() for _ in range(self.random.randint(0, 2)))]
        body = "".join(f"    {line}\n" for line in [*self.lines, f"return {', '.join(outputs)},"])
        source = "\n".join([*self.definitions, f"def program({', '.join(self.inputs)}):\n{body}"])
        settings, calls = self.settings(), [self.inputs]
        if settings.second_order or "autograd.grad" in source:  # Trace raises an error for these
            source = re.sub(r".*@.*(once_differentiable|opaque)\n", "", source)
        if settings.dynamic:
            larger = {size: size + 6 * self.random.randint(0, 3) * (size > 1) for size in shape}
            calls.append(self.inputs_for([larger[size] for size in shape]))
        program = Program(source, tuple(calls), settings)
        if settings.hooks_outputs or "register_hook" in source:  # see the known differences
            return program.with_inputs(lambda _, each: replace(each, is_view=False))
        return program

    def first_shape(self):
        shape = [self.pick_from(SIZES) for _ in range(self.random.randint(1, 4))]
        while math.prod(shape) > 3000:
            shape.pop()
        dim = self.random.randrange(len(shape))
        if self.chance(0.08):
            shape[dim] *= self.pick_from([40_000, 150_000]) // math.prod(shape)
        elif self.chance(0.02):
            shape[dim] = 0
        return shape

    def settings(self):
        # This pass doubles the time, and keeps most ops from fusing.
        passes = PASSES + ["trace-check-finite"] * self.chance(0.15)
        return Settings(
            passes=tuple(self.random.sample(passes, self.pick_from([0, 0, 1, 2, 3, 5]))),
            cpu=self.pick_from(_cpus()),
            threads=self.pick_from([1, 2, 3]),
            dynamic=self.chance(0.1),
            verify=self.chance(0.1),
            usage=self.random.getrandbits(30) if self.chance(0.7) else None,
            hooks_outputs=self.chance(0.2),
            second_order=self.chance(0.15),
            runs_twice=self.chance(0.1),
        )

    def inputs_for(self, shape):
        scope, inputs = {**self.scope, "shape": shape}, {}
        for step in self.recipe:
            if isinstance(step, str):
                exec(step, scope)
            else:
                inputs[step[0]] = _define_input(scope, *step)
        return inputs

    def pick(self):
        return self.pick_from(self.names[-3:] if self.chance(0.7) else self.names)

    def shape(self, name):
        return list(self.scope[name].shape)

    def can_index(self, name):
        return min(self.shape(name), default=0) > 0

    def dim(self, name):
        return self.random.randrange(max(len(self.shape(name)), 1))

    def add_input(self, shape, dtype, bound=None, **fields):
        name = f"x{len(self.inputs)}"
        layout = self.random.choices(
            ["contiguous", "permuted", "sliced", "expanded"], [10, 4, 3, 1]
        )
        template = Input((), dtype, self.random.getrandbits(30), layout=layout[0], **fields)
        self.recipe.append((name, template, shape, bound))
        self.inputs[name] = _define_input(self.scope, *self.recipe[-1])
        return name

    def new_input(self, shape, dtype=None):
        """`shape` is an expression, so that the program can be called at other sizes."""
        name = self.add_input(
            shape,
            dtype or self.pick_from(self.dtypes),
            requires_grad=self.chance(0.85),
            values=self.values if self.chance(0.7) else "normal",
            is_leaf=self.chance(0.85),
            is_view=self.chance(0.3),
        )
        self.names.append(name)
        if not self.inputs[name].is_leaf:
            self.updatable.append(name)
        return name

    def positions(self, shape, bound):
        return self.add_input(shape, torch.int64, bound)

    def run(self, line):
        """Keeps the line if eager accepts it."""
        try:
            exec(line, self.scope)
        except Exception:
            return False
        self.lines.append(line)
        self.recipe.append(line)
        return True

    def define(self, expression):
        name = f"v{len(self.lines)}"
        if not self.run(f"{name} = {expression}"):
            return None
        if self.scope[name].is_floating_point():
            self.names.append(name)
        return name

    def declare(self, source):
        self.definitions.append(source)
        exec(source, self.scope)

    def partner(self, name):
        """A value that broadcasts to `name`'s shape."""
        shape = self.shape(name)

        def fits(other):
            sizes = self.shape(other)
            pairs = zip(reversed(sizes), reversed(shape), strict=False)
            return len(sizes) <= len(shape) and all(a in (1, b) for a, b in pairs)

        if self.chance(0.7):
            return self.pick_from([other for other in self.names if fits(other)])
        first = self.random.randint(0, len(shape)) if self.chance(0.6) else 0
        sizes = [f"{name}.size({d})" if self.chance(0.8) else "1" for d in range(first, len(shape))]
        return self.new_input(f"[{', '.join(sizes)}]")

    def formula_of(self, name, *others, depth=2):
        rank = len(self.shape(name))
        return formula(self.random, [name, *others], rank, depth, self.unary_functions)

    def unary(self, name):
        # At NaN, eager's gradient of hardtanh depends on the element's position.
        others = PARTIAL * 2 if self.values == "special" else ["F.hardtanh({0})"]
        self.define(self.pick_from(UNARY + others).format(name))

    def binary(self, name):
        choices = BINARY + ["{0} / {1}"] * (self.values == "special")
        self.define(
            self.pick_from(choices).format(*self.random.sample([name, self.partner(name)], 2))
        )

    def convert(self, name):
        self.define(f"{name}.to({self.pick_from([*self.dtypes, torch.float32, torch.float64])})")

    def integers(self, name):
        other, dim = self.partner(name), self.dim(name)
        small = (
            f"({name}.nan_to_num(0, 2, -2).tanh() * 5).to(torch.int{self.pick_from([8, 32, 64])})"
        )
        choices = [
            f"{name} * (({name} > 0) {self.pick_from('&|^')} ({other} < 0.5))",
            f"{name} + ({name} >= {other}).sum({dim}, keepdim=True) % 3",
            f"{name}.masked_fill(({other} > 0.3).expand_as({name}), -2.5)",
            f"{name} * ({small} {self.pick_from(['// 2', '% 3', '& 6', '* -1'])})",
            f"{name} * (torch.arange({name}.size(-1), device={name}.device) % 4)",
            f"{name}.gather({dim}, {name}.argmax({dim}, keepdim=True))",
            f"{name} * ({name} > 1).any({dim}, keepdim=True)",
        ]
        self.define(self.pick_from(choices))

    def reduction(self, name):
        dims = sorted({self.dim(name) for _ in range(self.random.randint(1, 3))})
        keep = f"keepdim={self.chance(0.7)}"
        choices = [f"{name}.{kind}({dims}, {keep})" for kind in ("sum", "mean", "amax", "amin")]
        choices += [
            *(
                f"{name}.mean({dims}, {keep})",
                f"{name}.mean()",
                f"{name}.logsumexp({dims}, {keep})",
            ),
            f"{name}.var({dims}, correction=0, {keep})",
            f"{name}.{self.pick_from(['max', 'min'])}({dims[0]}, {keep}).values",
        ]
        self.define(self.pick_from(choices))

    def view_of(self, name):
        shape, dim = self.shape(name), self.dim(name)
        if not shape:
            return f"{name}.unsqueeze(0)"
        start, stop = self.pick_from(["", 1, 2, -3]), self.pick_from(["", "", -1, 5])
        if self.chance(0.2):
            start, stop = self.random.sample(["", f"{name}.size({dim}) // 2"], 2)
        factor = self.pick_from([n for n in (1, 2, 3, 6) if shape[dim] % n == 0])
        choices = [
            f"{name}.permute({self.random.sample(range(len(shape)), len(shape))})",
            f"{name}.transpose({dim}, -1)",
            f"{name}[{':, ' * dim}{start}:{stop}:{self.pick_from([1, 1, 2, 3])}]",
            f"{name}.select({dim}, {self.pick_from([0, 1, -1])})",
        ]
        if len(shape) < 5:
            choices.append(f"{name}.unflatten({dim}, {self.random.sample([factor, -1], 2)})")
        return self.pick_from(choices)

    def view(self, name):
        shape, dim = self.shape(name), self.dim(name)
        choices = [self.view_of(name)] * 6 + [
            *(f"{name}.flatten({dim})", f"{name}.flatten(0, {dim})", f"{name}.squeeze({dim})"),
            f"{name}.reshape({name}.shape[::-1])",
            f"{name}.chunk({self.random.randint(2, 3)}, {dim})[{self.pick_from([0, -1])}]",
        ]
        if math.prod(shape) < LARGE and len(shape) < 5:
            choices.append(
                f"{name}.unsqueeze({dim}).expand({[-1] * dim + [3] + [-1] * (len(shape) - dim)})"
            )
        self.define(self.pick_from(choices))

    def concat(self, name):
        if math.prod(self.shape(name)) < LARGE and len(self.shape(name)) < 5:
            pieces = [name, f"{name} * {self.partner(name)}", self.formula_of(name, depth=1)]
            listed = ", ".join(self.random.sample(pieces, self.random.randint(2, 3)))
            self.define(f"torch.{self.pick_from(['cat', 'stack'])}([{listed}], {self.dim(name)})")

    def indexing(self, name):
        if not self.can_index(name):
            return
        dim, choice = self.dim(name), self.random.randrange(5)
        size = f"{name}.size({dim})"
        count = self.pick_from(["1", size, f"min({size} + 2, 40)"])
        if choice == 0:
            self.define(f"{name}[{':, ' * dim}{self.positions(f'[{count}]', size)} - 1]")
        elif choice == 1:
            self.define(f"{name}.index_select({dim}, {self.positions(f'[{count}]', size)})")
        elif choice == 2:
            shape = f"[*{name}.shape[:{dim}], {count}, *{name}.shape[{dim + 1}:]]"
            self.define(f"{name}.gather({dim}, {self.positions(shape, size)})")
        else:
            index = self.positions(f"{name}.shape" if choice == 3 else f"[{size}]", size)
            method = "scatter_add" if choice == 3 else "index_add"
            self.define(f"{name}.{method}({dim}, {index}, {name} * {self.partner(name)})")

    def put(self, name):
        if not self.can_index(name):
            return
        index = self.positions(f"[min({name}.size(0), 9)]", f"{name}.size(0)")
        choices = [
            f"{name}.index_put(({index},), {name}[{index}].sin(), accumulate=True)",
            f"{name}.index_fill(0, {index}, 0.5)",
            f"F.embedding({index}, {name}.reshape({name}.size(0), -1), padding_idx=0)",
        ]
        self.define(self.pick_from(choices))

    def library_call(self, name):
        """Most of these are generated when they are small."""
        if not self.can_index(name) or self.values == "special":
            return
        rows = f"{name}.reshape(-1, 1, {name}.size(-1))"
        if self.chance(0.3):
            weight = self.new_input("[2, 1, 3]", self.scope[name].dtype)
            self.define(f"F.conv1d({rows}, {weight}, padding=1)")
            return
        choices = [
            f"F.avg_pool1d({rows}, 2, padding=1)",
            f"F.max_pool1d({rows}, 3, 2, padding=1)",
            f"F.pad({rows}, (1, 0), '{self.pick_from(['reflect', 'replicate'])}')",
            f"F.batch_norm({name}, None, None, training=True, eps=0.1)",
            f"{name}.sort(stable=True, dim={self.dim(name)}).values",
            f"{name}.logcumsumexp({self.dim(name)})",
        ]
        self.define(self.pick_from(choices))

    def along(self, name):
        choices = [
            *ALONG,
            "{0}.cumsum({1}) / {0}.size({1})",
            "({0}.tanh() / {0}.size({1}) + 1).prod({1})",
            *("F.pad({0}, (1, 2), value=0.5)", "{0}.tril(1)"),
        ]
        if max(self.shape(name), default=0) <= 300:  # under `Jitter`, eager's backward is quadratic
            choices.append("({0}.tanh() / {0}.size({1}) + 1).cumprod({1})")
        self.define(self.pick_from(choices).format(name, self.dim(name)))

    def matmul(self, name):
        if (shape := self.shape(name)) and math.prod(shape[:-1]) < 10_000:
            width = self.pick_from([1, 3, 16, 40])
            weight = self.new_input(f"[{name}.size(-1), {width}]", self.scope[name].dtype)
            product = self.pick_from(["{0} @ {1}", "({0} @ {1} + {0}.sin() @ {1})"])
            self.define(f"{product.format(name, weight)} * {1 / max(shape[-1], 1):.2g}")

    def layer(self, name):
        if not self.can_index(name):
            return
        if self.chance(0.3):
            target = self.positions(f"[{name}[..., 0].numel()]", f"{name}.size(-1)")
            rows, kind = f"{name}.reshape(-1, {name}.size(-1))", self.pick_from(["mean", "none"])
            self.define(f"F.cross_entropy({rows}, {target}, ignore_index=1, reduction='{kind}')")
            return
        weight = self.new_input(f"{name}.shape[-1:]", self.scope[name].dtype)
        kind = self.pick_from(["layer_norm", "rms_norm"])
        self.define(f"F.{kind}({name}, {name}.shape[-1:], {weight}, eps=0.1)")

    def function(self, name):
        if self.chance(0.3):
            self.new_function(name, 1, 1)
        inputs = [name, *(self.partner(name) for _ in range(self.pick_from([0, 0, 1, 2])))]
        outputs = self.pick_from([1, 1, 2])
        function = self.new_function(name, len(inputs), outputs)
        if "mark_dirty" in self.definitions[-1]:
            inputs[0] = self.define(f"{name} + 1")
        call = f"{function}.apply({', '.join(inputs)})"
        results = [f"v{len(self.lines)}{letter}" for letter in "ab"[:outputs]]
        if self.run(f"{', '.join(results)} = {call}"):
            self.names += results

    def new_function(self, operand, inputs, outputs):
        name, rank = f"Function{len(self.definitions)}", min(len(self.shape(operand)), 1)
        self.declare(function_class(self.random, name, rank, inputs, outputs, self.unary_functions))
        if inputs == outputs == 1 and "mark_dirty" not in self.definitions[-1]:
            self.unary_functions.append(name)
        return name

    def hook(self, name):
        if torch.__version__ < "2.16" and self.scope[name]._is_view() and self.scope[name]._version:
            return  # eager can crash at that
        if self.chance(0.15):
            hook = f"hook{len(self.definitions)}"
            self.declare(f"@trace_mlir.opaque\ndef {hook}(grad):\n    return grad.sin() + 0.5\n")
        else:
            others = [name, self.partner(name)] if self.chance(0.3) else []
            value = formula(self.random, ["grad", *others], len(self.shape(name)))
            hook = f"lambda grad: {value}.to(grad.dtype)"
            # Dynamo traces it even if it never runs, so it must fit at every size.
            self.recipe.append(f"({hook})({name}).view_as({name})")
        self.run(f"{name}.register_hook({hook})")

    def update(self, name):
        if self.updatable and self.chance(0.25):
            target = self.pick_from(self.updatable)
        else:
            target = self.define(f"{name} + 1")
            self.updatable.append(target)
        for _ in range(self.pick_from([0, 1, 1, 2])):
            target = self.define(self.view_of(target)) or target
        amount = self.partner(target)
        amount = (
            f"{amount}.cos()" if amount not in self.inputs or amount in self.updatable else amount
        )
        method = self.pick_from(
            ["add_({})", "mul_({})", "copy_({})", "sub_({}, alpha=2)"] * 2
            + ["relu_()", "zero_()", "clamp_(-1, 1)"]
        )
        line = f"{target}.{method.format(amount)}"
        self.run(f"with torch.no_grad(): {line}" if self.chance(0.2) else line)

    def region(self, name):
        other = self.partner(name)
        if self.chance(0.1):
            self.run("torch._dynamo.graph_break()")
        elif self.chance(0.15):
            line = f"v{len(self.lines)} = {self.formula_of(name, other)}"
            if self.run(f"with torch.no_grad(): {line}"):
                self.names.append(line.split()[0])
        elif self.chance(0.6):
            body = formula(self.random, ["a", "b"], len(self.shape(name)), 3, self.unary_functions)
            self.define(f"checkpoint(lambda a, b: {body}, {name}, {other}, use_reentrant=False)")
        else:
            loss = f"({self.formula_of(name, other)} + {name}.sin()).sum()"
            self.define(f"torch.autograd.grad({loss}, {name}, create_graph=True)[0]")


def _define_input(scope, name, template, shape, bound):
    values = eval(bound, scope) if bound else template.values
    described = replace(template, shape=tuple(eval(shape, scope)), values=values)
    scope[name] = described.make("cpu")[1]
    return described
