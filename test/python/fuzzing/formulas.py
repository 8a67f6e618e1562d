"""Random expressions that keep their operands' shape, and the Functions and hooks made of them."""

UNARY = [
    *("{0}.sin()", "{0}.cos()", "{0}.tanh()", "{0}.sigmoid()", "{0}.erf()", "{0}.atan()"),
    *("(-{0})", "{0}.abs()", "{0}.relu()", "{0}.clamp(-0.7, 0.9)", "{0}.clamp(min=0)"),
    *("(2 - {0})", "({0} * 0.75)", "({0} / 3)", "({0} + 1)", "({0} * 0)", "{0}.square()"),
    *("{0}.tanh().exp()", "{0}.tanh().expm1()", "({0}.square() + 1).rsqrt()", "{0}.abs().log1p()"),
    *("({0}.abs() + 1).log()", "({0}.abs() + 0.5).sqrt()", "({0}.abs() + 1).pow(-1.5)"),
    *("F.gelu({0})", "F.gelu({0}, approximate='tanh')", "F.silu({0})", "F.softplus({0})"),
    *("F.leaky_relu({0}, 0.2)", "F.elu({0})", "F.softsign({0})", "F.logsigmoid({0})"),
    *("{0}.clone()", "{0}.contiguous()", "{0}.detach()", "{0}.round()", "{0}.sign()"),
]
#: These make NaN and infinity of their own.
PARTIAL = ["{0}.log()", "{0}.sqrt()", "{0}.rsqrt()", "{0}.reciprocal()", "{0}.nan_to_num(0, 2, -2)"]
BINARY = [
    *("({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} * {1})", "({0} / ({1}.abs() + 1))"),
    *("torch.where({0} > 0.1, {0}, {1})", "torch.where({1} <= {0}, {1}, 0.5)"),
    *("torch.maximum({0}, {1})", "torch.minimum({0}, {1})", "({0} * ({1} > 0))"),
    *("torch.add({0}, {1}, alpha=-0.5)", "torch.addcmul({0}, {0}, {1}, value=0.25)"),
]
ALONG = [
    *("{0}.softmax({1})", "{0}.log_softmax({1})", "{0}.flip({1})", "{0}.roll(1, {1})"),
    *("({0} - {0}.mean({1}, keepdim=True))", "({0} - {0}.amax({1}, keepdim=True))"),
    "({0} * ({0}.square().mean({1}, keepdim=True) + 0.1).rsqrt())",
]


def formula(random, names, rank, depth=2, functions=()):
    """An expression over `names`, with the shape of the first, to which the others broadcast."""
    if depth == 0:
        return names[0]
    inner, kind = formula(random, names, rank, depth - 1, functions), random.random()
    if functions and kind < 0.2:
        return f"{random.choice(functions)}.apply({inner})"
    if kind < 0.45:
        return random.choice(UNARY).format(inner)
    if kind < 0.6 and rank:
        return random.choice(ALONG).format(inner, random.randrange(-rank, 0))
    return random.choice(BINARY).format(*random.sample([inner, random.choice(names)], 2))


def _method(name, parameters, lines, decorators=()):
    head = ["@staticmethod", *decorators, f"def {name}({', '.join(parameters)}):"]
    return "".join(f"    {line}\n" for line in [*head, *(f"    {line}" for line in lines)])


def function_class(random, name, rank, inputs, outputs, functions):
    """A Function whose backward has nothing to do with its forward. It may apply `functions`."""
    arguments = [f"a{index}" for index in range(inputs)]
    results = [f"y{index}" for index in range(outputs)]
    cotangents = [f"g{index}" for index in range(outputs)]
    forward, known = [], list(arguments)
    for result in ["t", *results] if random.random() < 0.3 else results:
        forward.append(
            f"{result} = {formula(random, known, rank, random.randint(1, 2), functions)}"
        )
        known.append(result)
    style = random.random()
    if style < 0.1:
        forward.append(f"y0 = {random.choice(['a0', 'a0.view_as(a0)'])}")
    elif style < 0.2 and outputs > 1:
        forward.append("ctx.mark_non_differentiable(y1)")
    elif style < 0.27:
        forward += ["y0 = a0.mul_(0.5)", "ctx.mark_dirty(a0)"]
    saved = random.sample(known, random.randint(0, min(len(known), 2)))
    backward = []
    if outputs > 1 and random.random() < 0.15:
        forward.append("ctx.set_materialize_grads(False)")
        backward.append("g0, g1 = g1 * 2 if g0 is None else g0, g0 * 3 if g1 is None else g1")
    if saved:
        forward.append(f"ctx.save_for_backward({', '.join(saved)})")
        backward.append(f"{', '.join(saved)}, = ctx.saved_tensors")
    forward += ["ctx.scale = 1.25", f"return {', '.join(results)}"]

    def gradient(index):
        if random.random() < (0.3 if index else 0.03):
            return "None"
        names = [*random.sample(cotangents, outputs), *saved]
        value = formula(random, names, rank, random.randint(0, 2), functions)
        return value + random.choice(
            ["", "", "", " + 0.25", " * ctx.scale", f" if ctx.needs_input_grad[{index}] else None"]
            + [" * state['scale']"] * (random.random() < 0.3)
        )

    backward.append(f"return {', '.join(gradient(index) for index in range(inputs))}")
    once = ["@torch.autograd.function.once_differentiable"] * (random.random() < 0.05)
    return (
        "@trace_mlir.function\n" * (random.random() < 0.35)
        + f"class {name}(torch.autograd.Function):\n"
        + _method("forward", ["ctx", *arguments], forward)
        + _method("backward", ["ctx", *cotangents], backward, once)
    )
