"""Watches the objects that a top level made for the changes that no guard sees."""

import array
import gc
import sys
import types
from collections import defaultdict
from collections.abc import Callable
from functools import _lru_cache_wrapper, cached_property, partial
from operator import is_
from typing import Any, Self

from .effects import CHANGING_METHOD, WATCHABLE_CLASS
from .guards import changed, class_name, is_own, of_top_level, unseen

_OF_IMPORTING = ("__spec__", "__loader__")
_METHODS = (
    types.MethodType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.MethodWrapperType,
)


class Watch:
    def __init__(self, namespaces: list[dict[str, Any]], by_class: dict[type, list[Any]]) -> None:
        self._namespaces = namespaces
        # `global` and `nonlocal` change these.
        self._scopes = [*namespaces, *by_class.get(types.CellType, [])]
        self._variables = gc.get_referents(*self._scopes)
        self._names = list(map(list, namespaces))
        caches = by_class.get(_lru_cache_wrapper, [])
        self._empty_caches = [cache for cache in caches if not cache.cache_info().currsize]
        self._readings = [cache.cache_info for cache in caches if cache not in self._empty_caches]
        self._readings += [partial(read, objects) for kind, objects in by_class.items() if (read := _reader(kind))]
        self._first_read = [read() for read in self._readings]

    @classmethod
    def over(cls, namespaces: list[dict[str, Any]], codes: list[types.CodeType], *, lent_objects: bool) -> Self | None:
        """Tell the guards of the top level's objects. Return None if one could change unseen, as an iterator does.

        With `lent_objects`, there may be some that only a library holds, such as a log handler.
        """
        of_top_level.update(unseen(namespaces))
        # What only the top level used, such as the reader of a table, does not count.
        used = {name for code in codes for name in _names_in_functions(code)}
        named = {name for code in codes for name in code.co_names}
        # `getattr` reaches a shared module's variables by any name.
        is_all_used = "globals" in used or not {"globals", "locals", "vars"}.isdisjoint(named)
        is_all_used |= len(namespaces) > 1 and "getattr" in used
        variables = [each for namespace in namespaces for each in namespace.items() if each[0] not in _OF_IMPORTING]
        roots = [value for name, value in variables if is_all_used or name in used or callable(value)]
        if lent_objects:
            roots += [each for each in gc.get_objects() if _is_own(each)]
            roots += _held_by(list(changed.values()))
        by_class = _claim(roots)
        methods = [method for kind in _METHODS for method in by_class.get(kind, [])]
        if all(map(_is_watchable, by_class)) and not any(map(_may_change_its_object, methods)):
            return cls(namespaces, by_class)
        return None

    def is_as_it_was(self) -> bool:
        """Also empties the function caches that were empty, since what they hold may have been changed."""
        for cache in self._empty_caches:
            cache.cache_clear()
        variables = gc.get_referents(*self._scopes)
        return (
            len(variables) == len(self._variables)
            and all(map(is_, variables, self._variables))
            and list(map(list, self._namespaces)) == self._names
            and [read() for read in self._readings] == self._first_read
        )


def _names_in_functions(code: types.CodeType) -> set[str]:
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return {name for each in inner for name in (*each.co_names, *_names_in_functions(each))}


def _claim(level: list[Any]) -> dict[type, list[Any]]:
    """Count these, and all that they lead to, as the top level's. Return those that are not a library's, by class."""
    by_class: dict[type, list[Any]] = defaultdict(list)
    while found := unseen(level):
        of_top_level.update(found)
        for each in found.values():
            by_class[type(each)].append(each)
        level = gc.get_referents(*[each for each in found.values() if not isinstance(each, types.ModuleType)])
    return by_class


def _held_by(holders: list[object]) -> list[object]:
    """Their attributes and members, and what is in the containers among those."""
    held = gc.get_referents(*holders)
    for _ in range(2):
        held += gc.get_referents(*[each for each in held if type(each) in (dict, list, set)])
    return held


def _is_own(thing: object) -> bool:
    if isinstance(thing, types.FunctionType):
        return is_own(thing.__globals__.get("__name__"))
    return is_own(type(thing).__module__)


def _is_watchable(kind: type) -> bool:
    """The source's own classes have guards in their methods."""
    return all(is_own(base.__module__) or WATCHABLE_CLASS.fullmatch(class_name(base)) for base in kind.__mro__)


def _may_change_its_object(method: Callable[..., object]) -> bool:
    """As `add` does after `add = seen.add`. A guard stands only where a method is looked up."""
    is_function = isinstance(getattr(method, "__self__", None), types.ModuleType)
    return not is_function and bool(CHANGING_METHOD.fullmatch(getattr(method, "__name__", "")))


def _reader(kind: type) -> Callable[[list[Any]], object] | None:
    """How to read the state of this class's objects, if a mere look-up or a library's function can change it."""
    numpy, random = sys.modules.get("numpy"), sys.modules["random"]
    if issubclass(kind, defaultdict):
        return lambda tables: sum(map(len, tables))
    if issubclass(kind, bytearray | array.array):
        return lambda buffers: list(map(bytes, buffers))
    if issubclass(kind, random.Random):
        return lambda generators: [each.getstate() for each in generators if not isinstance(each, random.SystemRandom)]
    if numpy and issubclass(kind, numpy.ndarray):
        # An array of objects hides them from the walk, so it never reads the same.
        return lambda arrays: [object() if each.dtype.hasobject else (each.shape, each.tobytes()) for each in arrays]
    if numpy and issubclass(kind, numpy.random.BitGenerator):
        return lambda generators: [each.state for each in generators]
    if any(isinstance(member, cached_property) for base in kind.__mro__ for member in vars(base).values()):
        return lambda objects: sum(len(vars(each)) for each in objects)
    return None
