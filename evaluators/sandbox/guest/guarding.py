"""Puts a call of a guard around each part of a source that could change what outlives an item.

`table[key] = 1` becomes `changing(table)[key] = 1`, and `os.chdir(path)` becomes `note(UNKNOWN, os.chdir)(path)`.
So only what runs counts, and only by the object that it meets. Values and line numbers stay as they are.
"""

import ast
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import ModuleType

from .effects import CHANGING_METHOD, CLOCK_METHODS, REFLECTIVE_ATTRIBUTE, REFLECTIVE_BUILTINS, Effect, effect_of
from .guards import Holder, changing, changing_unless_shared, handing_on, in_place, note
from .python_environment import guarded_import


@dataclass
class _Member:
    module: str
    name: str
    value: object = field(compare=False)


Imported = ModuleType | _Member


class _OwnModule(ModuleType):
    """Stands for the evaluator or a shared module, which must not run yet."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.imports: dict[str, list[Imported]] = {}


_SEEDS = (Effect.SEEDS_RANDOM, Effect.SEEDS_NUMPY)
# Annotations may be kept as text, and a pattern has no room for a call.
_UNTOUCHED_FIELDS = frozenset({"annotation", "returns", "pattern", "ctx"})


def add_guards(trees: dict[str, ast.Module]) -> None:
    """Guard the evaluator and its shared modules, which are given by their dotted names.

    Also loads what they import, before any item's clock starts. The item itself reports what fails.
    """
    limit = sys.getrecursionlimit()
    # A long `elif` chain is a deep tree, and each level takes several calls here.
    sys.setrecursionlimit(10 * limit)
    own = {name: _OwnModule(name) for name in ("lib", *trees)}
    own["lib"].imports.update({name.removeprefix("lib."): [own[name]] for name in trees})
    with warnings.catch_warnings(action="ignore"):
        # A module hands on what it has imported, so it goes round until nothing is new.
        while sum(_import_ahead(tree, own[name], own) for name, tree in trees.items()) and len(trees) > 1:
            pass
        for name, tree in trees.items():
            _Guarding(own[name].imports).descend(tree)
    sys.setrecursionlimit(limit)


def _import_ahead(tree: ast.Module, importer: _OwnModule, own: dict[str, _OwnModule]) -> int:
    """Note all that each name is bound to by an import, in any scope. Return how much of that is new."""
    news = 0
    statements: list[ast.AST] = [tree]
    for node in statements:
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            statements += getattr(node, part, ())
        if isinstance(node, ast.Import | ast.ImportFrom):
            with suppress(Exception):
                for variable, imported in _bound_by(node, own):
                    if imported not in (bound := importer.imports.setdefault(variable, [])):
                        bound.append(imported)
                        news += 1
    return news


def _bound_by(node: ast.Import | ast.ImportFrom, own: dict[str, _OwnModule]) -> Iterator[tuple[str, Imported]]:
    module: ModuleType
    if isinstance(node, ast.Import):
        for alias in node.names:
            if (top := alias.name.partition(".")[0]) not in own:
                guarded_import(alias.name)
            yield alias.asname or top, (own if top in own else sys.modules)[alias.name if alias.asname else top]
        return
    path = f"lib.{node.module or ''}".rstrip(".") if node.level == 1 else node.module or ""
    names = [(alias.asname or alias.name, alias.name) for alias in node.names]
    module = own.get(path) or guarded_import(path, fromlist=[name for _, name in names])
    if names == [("*", "*")]:
        everything = module.imports if isinstance(module, _OwnModule) else getattr(module, "__all__", dir(module))
        names = [(name, name) for name in everything]
    yield from [(variable, member) for variable, name in names for member in _member(module, name)]


def _member(module: ModuleType, name: str) -> list[Imported]:
    """A library may run code to make a member. If that fails, so will the source."""
    if isinstance(module, _OwnModule):
        return module.imports.get(name, [])
    with suppress(Exception):
        value = getattr(module, name)
        return [value if isinstance(value, ModuleType) else _Member(module.__name__, name, value)]
    return []


def _call(guard: Callable[..., object], node: ast.expr, *before: ast.expr) -> ast.expr:
    name = ast.Name(f"<{guard.__name__}>", ast.Load())
    call = ast.Call(name, [*before, node], [])
    for new in (call, name, *before):
        ast.copy_location(new, node)
    return call


def _noting(effect: Effect, node: ast.expr) -> ast.expr:
    return _call(note, node, ast.Constant(effect.value))


class _Guarding:
    def __init__(self, imports: dict[str, list[Imported]]) -> None:
        self._imports = imports

    def descend(self, parent: ast.AST) -> None:
        for part, value in ast.iter_fields(parent):
            if isinstance(value, list):
                value[:] = [self._guarded(node, parent) for node in value]
            elif part not in _UNTOUCHED_FIELDS:
                setattr(parent, part, self._guarded(value, parent))

    def _guarded(self, node: object, parent: ast.AST) -> object:
        if not isinstance(node, ast.AST) or isinstance(node, ast.Constant):
            return node
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            return self._reading(node, parent)
        self.descend(node)
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                is_in_place = isinstance(parent, ast.AugAssign) and not _replaces(parent)
                node.value = _call(Holder if is_in_place else changing, node.value)
                if isinstance(node, ast.Attribute) and node.attr == "__dict__":
                    node.value = _noting(Effect.UNKNOWN, node.value)
            case ast.AugAssign(target=ast.Name(id=name)) if not _replaces(node):
                node.value = _call(in_place, node.value, ast.Name(name, ast.Load()))
            case ast.FunctionDef(name="__del__"):
                # It could run during a later item. As a decorator, this guard returns the function as it is.
                decorator = ast.copy_location(ast.Name("<handing_on>", ast.Load()), node)
                node.decorator_list.append(_noting(Effect.UNKNOWN, decorator))
        return node

    def _reading(self, node: ast.Name | ast.Attribute, parent: ast.AST) -> ast.expr:
        call = parent if isinstance(parent, ast.Call) and parent.func is node else None
        guarded: ast.expr = node
        if named := self._named(node):
            effects = {
                effect_of(member.module, member.name, member.value) for member in named if isinstance(member, _Member)
            }
            if any(isinstance(each, ModuleType) for each in named) and not _only_looks(parent):
                guarded = _call(handing_on, node)
        elif isinstance(node, ast.Attribute):
            effects = {self._attribute(node, call)}
        else:
            effects = {Effect.UNKNOWN if node.id in REFLECTIVE_BUILTINS else None}
        for effect in filter(None, effects):
            if effect is Effect.CHANGES_ARGUMENT and call and call.args and not isinstance(call.args[0], ast.Starred):
                call.args[0] = _call(changing, call.args[0])
            elif effect in _SEEDS and call and not _has_seed(call):
                guarded = _noting(Effect.READS_CLOCK, _noting(effect, guarded))
            elif effect is Effect.CHANGES_ARGUMENT or (effect in (*_SEEDS, Effect.CHANGES_LIBRARY) and not call):
                guarded = _noting(Effect.UNKNOWN, guarded)
            else:
                guarded = _noting(effect, guarded)
        return guarded

    def _attribute(self, node: ast.Attribute, call: ast.Call | None) -> Effect | None:
        """Guard the read of an attribute that is no module's member, and return its further effect."""
        is_changing = CHANGING_METHOD.fullmatch(node.attr)
        changes_argument = node.attr == "shuffle" or (is_changing and _calls_base_class(call))
        may_be_shared = any(isinstance(each, _OwnModule) for each in self._named(node.value))
        self.descend(node)
        if may_be_shared and node.attr == "__dict__":
            return Effect.UNKNOWN
        if changes_argument:
            return Effect.CHANGES_ARGUMENT
        if is_changing:
            node.value = _call(changing_unless_shared if may_be_shared else changing, node.value)
        if REFLECTIVE_ATTRIBUTE.fullmatch(node.attr):
            return Effect.UNKNOWN
        return Effect.READS_CLOCK if node.attr in CLOCK_METHODS else None

    def _named(self, node: ast.expr) -> list[Imported]:
        if isinstance(node, ast.Attribute):
            modules = [each for each in self._named(node.value) if isinstance(each, ModuleType)]
            return [member for module in modules for member in _member(module, node.attr)]
        return self._imports.get(node.id, []) if isinstance(node, ast.Name) else []


def _only_looks(parent: ast.AST) -> bool:
    match parent:
        case ast.Attribute() | ast.Compare() | ast.If() | ast.UnaryOp():
            return True
        case ast.Call(func=ast.Name(id="hasattr" | "getattr")):
            return True
    return False


def _calls_base_class(call: ast.Call | None) -> bool:
    """As `object.__setattr__(self, name, value)` does."""
    match call:
        case ast.Call(func=ast.Attribute(value=ast.Name(), attr=name), args=[ast.Name(id="self"), *_]):
            return name.startswith("__")
    return False


def _replaces(assignment: ast.AugAssign) -> bool:
    """Whether it is sure to make a new value, as `count += 1` is. Arrays are compared instead."""
    match assignment:
        case ast.AugAssign(value=ast.Constant(value=int() | float())):
            return not isinstance(assignment.op, ast.Mult)
    return False


def _has_seed(call: ast.Call) -> bool:
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    return bool(given) and not (isinstance(given[0], ast.Constant) and given[0].value is None)
