"""Makes a failing program smaller for as long as it fails in the same way."""

import ast
import copy
from dataclasses import fields, replace

import torch

from .program import Input, Settings


def _with_tree(program, tree):
    """Without the arguments that the new source does not read."""
    entry = tree.body[-1]
    read = {node.id for node in ast.walk(entry) if isinstance(node, ast.Name)}
    entry.args.args = [argument for argument in entry.args.args if argument.arg in read]
    calls = [{name: each for name, each in call.items() if name in read} for call in program.calls]
    return replace(program, source=ast.unparse(tree) + "\n", calls=tuple(calls))


def _simpler_settings(program):
    settings = program.settings
    if len(program.calls) > 1:
        yield from (replace(program, calls=(call,)) for call in program.calls)
    for field in fields(Settings):
        yield replace(program, settings=replace(settings, **{field.name: field.default}))
    for name in settings.passes:
        rest = tuple(other for other in settings.passes if other != name)
        yield replace(program, settings=replace(settings, passes=rest))


def _earlier_ends(program):
    """Returning one early value removes the most at once."""
    for end, statement in enumerate(ast.parse(program.source).body[-1].body[:-2]):
        if isinstance(statement, ast.Assign):
            tree = ast.parse(program.source)
            result = ast.unparse(statement.targets[0]).strip("()")
            tree.body[-1].body[end + 1 :] = ast.parse(f"return {result},").body
            yield _with_tree(program, tree)


def _parts(node):
    """The expressions that can stand in for `node`."""
    if isinstance(node, ast.Call):
        return [getattr(node.func, "value", None), *node.args]
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.IfExp | ast.Subscript | ast.List):
        return list(ast.iter_child_nodes(node))
    return []


def _edits(node):
    """Each field of `node`, with each simpler value for it."""
    for name, value in ast.iter_fields(node):
        if not isinstance(value, list):
            yield from ((name, part) for part in _parts(value) if isinstance(part, ast.expr))
            continue
        for index, item in reversed(list(enumerate(value))):
            is_entry = isinstance(item, ast.FunctionDef) and item.name == "program"
            if name in ("body", "elts", "decorator_list") and not is_entry:
                yield name, value[:index] + value[index + 1 :]
            for part in _parts(item):
                if isinstance(part, ast.expr):
                    yield name, [*value[:index], part, *value[index + 1 :]]


def _simpler_sources(program):
    tree = ast.parse(program.source)
    for node in list(ast.walk(tree)):
        for name, value in list(_edits(node)):
            before = getattr(node, name)
            setattr(node, name, value)
            edited = copy.deepcopy(tree)
            setattr(node, name, before)
            yield _with_tree(program, edited)


def _simpler_inputs(program):
    yield program.with_inputs(
        lambda _, x: replace(x, dtype=torch.float64) if x.dtype.is_floating_point else x
    )
    for target, described in program.calls[0].items():
        for field in fields(Input)[3:]:
            if field.name != "values" or described.dtype.is_floating_point:
                plain = {field.name: field.default}
                yield program.with_inputs(
                    lambda name, x, t=target, p=plain: replace(x, **p) if name == t else x
                )
    sizes = {size for call in program.calls for each in call.values() for size in each.shape}
    for old in sorted(sizes, reverse=True):
        for new in sorted({1, 2, old // 8, old // 2} & set(range(1, old))):

            def resized(_, x, old=old, new=new):
                shape = tuple(new if size == old else size for size in x.shape)
                return replace(x, shape=shape, values=new if x.values == old else x.values)

            yield program.with_inputs(resized)


def shrink(program, still_fails):
    tried, changed = {str(program)}, True
    while changed:
        changed = False
        for simpler in (_simpler_settings, _earlier_ends, _simpler_sources, _simpler_inputs):
            # After a success, the candidates that came before it are left to the next round.
            position, candidates = 0, list(simpler(program))
            while position < len(candidates):
                candidate = candidates[position]
                if str(candidate) not in tried and still_fails(candidate):
                    program, changed, candidates = candidate, True, list(simpler(candidate))
                else:
                    position += 1
                tried.add(str(candidate))
    return program
