"""A function's own source, with calls to a `Recorder` worked in, so that it tells its names.

    total += x[i] / count       total = recorder.assign(total + x[i] / recorder.label(count, ...
    if a > b: ...               with recorder.branch(a > b) as taken: if taken: ...

Line numbers stay as they are.
"""

import ast
import dis
import inspect
from functools import cache
from types import CodeType, FunctionType

from refimpl.core.definition.functions import Function, clone

RECORDER = "_refimpl_recorder"
_TAKEN = "_refimpl_taken"


def rewritten(function: FunctionType, recorder: object) -> Function | None:
    """A copy of `function` that reports to `recorder`, or None if its source cannot be had."""
    floats = frozenset(n for n in function.__code__.co_names if _is_float(function, n))
    code = _rewrite(function.__code__, function.__code__.co_filename, floats)
    return code and clone(function, {RECORDER: recorder}, code)


def _is_float(function: FunctionType, name: str) -> bool:
    return isinstance(function.__globals__.get(name), float)


@cache
def _rewrite(code: CodeType, file: str, floats: frozenset[str]) -> CodeType | None:
    try:
        lines, first = inspect.getsourcelines(code)
        indented = lines[0][0].isspace()
        tree = ast.parse("if True:\n" * indented + "".join(lines))
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda in the middle of a line
        return None
    ast.increment_lineno(tree, first - 1 - indented)
    found = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    definition = next((node for node in found if node.name == code.co_name), None)
    if definition is None or _words(_compile(definition, code)) != _words(code):
        return None  # the file has changed since it was loaded
    _Rewriter(file, floats).generic_visit(definition)
    return _compile(definition, code)


def _words(code: CodeType) -> object:
    """Its names, numbers and operators. The rest of the bytecode depends on what surrounds it."""
    numbers = [each for each in code.co_consts if isinstance(each, int | float)]
    operators = [each.argrepr for each in dis.get_instructions(code) if each.opname.endswith("_OP")]
    return set(code.co_names), code.co_varnames, numbers, operators


def _compile(definition: ast.FunctionDef, like: CodeType) -> CodeType:
    """Compile it inside another function, whose variables stand for those of its closure."""
    module = ast.parse(f"def outer({', '.join(like.co_freevars)}): global {definition.name}")
    outer = module.body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.body = [*outer.body[definition.name in like.co_freevars :], definition]
    code = compile(ast.fix_missing_locations(module), like.co_filename, "exec")
    for name in ("outer", definition.name):
        code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == name)
    return code


def _hook(method: str, *arguments: ast.expr | str | tuple[str, int]) -> ast.Call:
    function = ast.Attribute(ast.Name(RECORDER, ast.Load()), method, ast.Load())
    given = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]  # type: ignore[arg-type]
    return ast.Call(function, given, [])


def _assigned(statements: list[ast.stmt]) -> list[str]:
    """The names that these statements assign to, leaving out nested blocks."""
    simple = [each for each in statements if isinstance(each, ast.Assign | ast.AugAssign)]
    nodes = (node for each in simple for node in ast.walk(each) if isinstance(node, ast.Name))
    return [node.id for node in nodes if isinstance(node.ctx, ast.Store)]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, floats: frozenset[str]) -> None:
        self.file = file
        self.floats = floats  # the module's constants
        self.in_divisor = False
        self.chosen: list[str] = []  # the names that an enclosing `if` sets, as in a running max

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list):
                _fold_early_exit(block)
        return super().generic_visit(node)

    def _named(self, target: ast.expr, value: ast.expr, line: int) -> ast.expr:
        if isinstance(target, ast.Name):
            method = "choose" if target.id in self.chosen else "assign"
            return _hook(method, value, target.id, (self.file, line))
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            plain = not any(isinstance(each, ast.Starred) for each in target.elts + value.elts)
            if plain and len(target.elts) == len(value.elts):
                pairs = zip(target.elts, value.elts, strict=True)
                return ast.Tuple([self._named(*pair, line) for pair in pairs], ast.Load())
        return value

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        node.value = self._named(node.targets[0], node.value, node.lineno)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value:
            node.value = self._named(node.target, self.visit(node.value), node.lineno)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        value = self._named(node.target, ast.Name(node.target.id, ast.Load()), node.lineno)
        return [node, ast.copy_location(ast.Assign([node.target], value), node)]

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if node.value:
            node.value = _hook("give", self.visit(node.value), (self.file, node.lineno))
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        outer, self.chosen = self.chosen, [] if node.orelse else _assigned(node.body)
        self.generic_visit(node)
        for name in self.chosen:  # that a name kept its value is this test's doing too
            kept = f"try: {name} = {RECORDER}.keep({name}, {name!r})\nexcept NameError: pass"
            node.orelse += ast.increment_lineno(ast.parse(kept), node.lineno - 1).body
        self.chosen = outer
        branch = ast.withitem(_hook("branch", node.test), ast.Name(_TAKEN, ast.Store()))
        node.test = ast.Name(_TAKEN, ast.Load())
        return ast.copy_location(ast.With([branch], [node]), node)

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        """A pattern looks like an expression, but may hold no call."""
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        in_divisor, self.in_divisor = self.in_divisor, False
        if isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
        node.args = list(map(self.visit, node.args))
        node.keywords = list(map(self.visit, node.keywords))
        node.func = _hook("resolve", node.func)
        self.in_divisor = in_divisor
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        in_divisor, self.in_divisor = self.in_divisor, False
        self.generic_visit(node)
        self.in_divisor = in_divisor
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Whole numbers are mostly indices, and stay plain. One that divides is worth its name."""
        node.left = self.visit(node.left)
        outer, self.in_divisor = self.in_divisor, self.in_divisor or isinstance(node.op, ast.Div)
        node.right = self.visit(node.right)
        self.in_divisor = outer
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if isinstance(node.ctx, ast.Load) and (self.in_divisor or node.id in self.floats):
            return _hook("label", node, node.id)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """`self.beta` and `math.pi`."""
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load) and node.attr != "shape":
            return _hook("label" if self.in_divisor else "label_float", node, node.attr)
        return node


def _fold_early_exit(block: list[ast.stmt]) -> None:
    """What follows `if ...: continue` is really its `else`, and depends on the same test."""
    for i, statement in enumerate(block):
        if not isinstance(statement, ast.If) or statement.orelse:
            continue
        if isinstance(statement.body[-1], ast.Continue | ast.Break | ast.Return):
            statement.orelse = block[i + 1 :]
            del block[i + 1 :]
            return
