"""The mutation operators: every small change to the syntax tree of one function."""

import ast
from copy import copy
from enum import EnumType

_NEGATED = {
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is,
    ast.In: ast.NotIn, ast.NotIn: ast.In,
    ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.LtE: ast.Gt,
}  # fmt: skip
_SHIFTED = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_ARITHMETIC = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add}
_OPPOSITES = {"any": "all", "all": "any", "min": "max", "max": "min"}


def variants(node, names):
    """The kind, the old part, the new part and the whole changed copy of `node`, for each change.

    `names` are the globals of its module.
    """
    if isinstance(node, ast.JoinedStr | ast.Raise | ast.arguments):  # messages and signatures
        return
    yield from _changes(node, names)
    for field, value in ast.iter_fields(node):
        for at, child in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(child, ast.AST):
                for kind, old, new, changed in variants(child, names):
                    whole = _put(value, at, changed) if isinstance(value, list) else changed
                    yield kind, old, new, _but(node, **{field: whole})


def _changes(node, names):
    for kind, new in _replacements(node, names):
        yield kind, node, new, new
    if isinstance(node, ast.If | ast.IfExp):
        for fixed in map(ast.Constant, (True, False)):
            yield "fix-condition", node.test, fixed, _but(node, test=fixed)
    if isinstance(node, ast.comprehension) and node.ifs:
        yield "fix-condition", node.ifs[0], ast.Constant(True), _but(node, ifs=node.ifs[1:])
    match node:
        # A guard that returns a field or a call has no comparison to negate.
        case ast.FunctionDef(
            returns=ast.Name("bool"), body=[*_, ast.Return(ast.Attribute() | ast.Call() as result)]
        ):
            negated = ast.UnaryOp(ast.Not(), result)
            body = [*node.body[:-1], ast.Return(negated)]
            yield "negate-result", result, negated, _but(node, body=body)
    if isinstance(node, ast.BoolOp):
        for at, operand in enumerate(node.values):
            rest = _put(node.values, at)
            yield "drop-operand", operand, None, _but(node, values=rest) if rest[1:] else rest[0]
    if isinstance(node, ast.Call):
        yield from _dropped_arguments(node)


def _replacements(node, names):
    match node:
        case ast.Expr(ast.Call()) | ast.Assign([ast.Attribute()]) | ast.AugAssign():
            yield "drop-statement", ast.Pass()
    match node:
        case ast.BoolOp(op):
            yield "swap-and-or", _but(node, op=ast.Or() if type(op) is ast.And else ast.And())
        case ast.UnaryOp(ast.Not(), operand):
            yield "drop-not", operand
        case ast.Compare():
            yield from _comparisons(node)
        case ast.Call(ast.Name(name)) if name in _OPPOSITES:
            yield "swap-builtin", _but(node, func=ast.Name(_OPPOSITES[name], ast.Load()))
        case ast.Constant(bool(value)):
            yield "flip-boolean", ast.Constant(not value)
        case ast.Constant(int(value)):
            yield "change-number", ast.Constant(value + 1)
            yield "change-number", ast.Constant(value - 1)
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in _ARITHMETIC:
            yield "change-arithmetic", _but(node, op=_ARITHMETIC[type(op)]())
        case ast.Attribute(ast.Name(name), member) if isinstance(names.get(name), EnumType):
            members = list(names[name].__members__)
            following = members[(members.index(member) + 1) % len(members)]
            yield "change-member", _but(node, attr=following)


def _comparisons(node):
    for at, op in enumerate(node.ops):
        for kind, others in ("negate-comparison", _NEGATED), ("shift-comparison", _SHIFTED):
            if type(op) in others:
                yield kind, _but(node, ops=_put(node.ops, at, others[type(op)]()))
    left, right = node.left, node.comparators[-1]
    for at in range(len(right.elts) if isinstance(right, ast.Tuple) else 0):
        shorter = [_but(right, elts=_put(right.elts, at))]
        paired = _but(left, elts=_put(left.elts, at)) if isinstance(left, ast.Tuple) else left
        yield "drop-element", _but(node, left=paired, comparators=shorter)


def _dropped_arguments(call):
    """Where the only argument would go, the statement is dropped instead."""
    called = ast.unparse(call.func)
    if called == "t.emit" and len(call.args) > 1:
        for at, argument in enumerate(call.args):
            yield "drop-argument", argument, None, _but(call, args=_put(call.args, at))
    if called != "t.state._replace" or len(call.keywords) > 1:
        for at, keyword in enumerate(call.keywords):
            yield "drop-argument", keyword, None, _but(call, keywords=_put(call.keywords, at))


def _put(items, at, *new):
    return [*items[:at], *new, *items[at + 1 :]]


def _but(node, **fields):
    changed = copy(node)
    vars(changed).update(fields)
    return changed
