"""Notes what running source does to things that outlive an item. `guarding.py` puts the calls into the source.

This keeps results independent; it is no security boundary.
"""

import gc
import sys
import types
import weakref
from collections import ChainMap
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from .effects import ATOMS, CHANGING_METHOD, REFLECTIVE_ATTRIBUTE, Effect, effect_of

T = TypeVar("T")

_PLAIN = frozenset({dict, list, set})
# No guard is ever asked about one of these, or none could be changed.
_FIXED = frozenset(
    {tuple, frozenset, weakref.ref, types.CellType, types.CodeType, types.MethodType, types.BuiltinFunctionType}
    | {types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType, types.MemberDescriptorType}
)
# Their objects are made on demand, but stand for a library's settings.
_SETTINGS_CLASSES = frozenset({"logging.Logger", "pandas._config.config.DictWrapper"})

# It tells objects apart as `id` does, which would call the audit hook each time.
_identity = object.__hash__

noted: set[str] = set()
# Objects by identity. They are held, so that no new object gets the same one.
of_libraries: dict[int, object] = {}
of_top_level: dict[int, object] = {}
# The libraries' objects that the source has changed.
changed: dict[int, object] = {}


class SharedModule(types.ModuleType):
    """One of a project's modules. It has guards, and what it makes counts as the top level's."""


def is_own(module_name: object) -> bool:
    """Whether a class or function with this `__module__` is the evaluator's or a shared module's."""
    return isinstance(module_name, str) and (module_name == "evaluator" or module_name.startswith("lib."))


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def unseen(objects: Iterable[object]) -> dict[int, object]:
    """Those that are neither a library's nor already known to be the top level's."""
    return {
        key: each
        for each in objects
        if type(each) not in ATOMS and (key := _identity(each)) not in of_libraries and key not in of_top_level
    }


def remember_libraries() -> None:
    """Count all that exists now as the libraries'. It is frozen, so that the next call finds only what is new."""
    gc.collect()
    objects = gc.get_objects()
    while objects:
        found = unseen(objects)
        of_libraries.update({key: each for key, each in found.items() if type(each) not in _FIXED})
        # The collector lists neither containers of plain values, nor the classes and objects that C code defines.
        objects = [each for each in gc.get_referents(*found.values()) if not gc.is_tracked(each)]
    gc.freeze()


def note(effect: str, value: T) -> T:
    noted.add(effect)
    return value


def changing(target: T) -> T:
    """The source is about to change this object."""
    if (key := _identity(target)) in of_top_level:
        noted.add(Effect.CHANGES_SOURCE)
    is_plain = type(target) in _PLAIN
    if key in of_libraries or (not is_plain and class_name(type(target)) in _SETTINGS_CLASSES):
        noted.add(Effect.CHANGES_LIBRARY)
        changed[key] = target
    elif not is_plain:
        if isinstance(target, super):
            changing(target.__self__)  # type: ignore[attr-defined]
        elif ChainMap in type(target).__mro__:
            changing(vars(target).get("maps", [None])[0])
    return target


def changing_unless_shared(target: T) -> T:
    """A shared module's function may be named like a method that changes its object."""
    return target if type(target) is SharedModule else changing(target)


def in_place(left: object, right: T) -> T:
    """The two sides of `+=` and the like, which changes a list and replaces a number."""
    if (kind := type(left)) not in ATOMS and (hasattr(kind, "__iadd__") or hasattr(kind, "__ior__")):
        changing(left)
    return right


def handing_on(value: T) -> T:
    """A module that is handed on can be used where no guard is."""
    return note(Effect.UNKNOWN, value) if isinstance(value, types.ModuleType) else value


class Holder:
    """Stands for `a` in `a[key] += b` and `a.name += b`, which may change both `a` and its member."""

    def __init__(self, target: object) -> None:
        _hold(self, "target", changing(target))

    def __getitem__(self, key: object) -> object:
        member = _held(self, "target")[key]
        return in_place(member, member)

    def __setitem__(self, key: object, value: object) -> None:
        _held(self, "target")[key] = value

    def __getattribute__(self, name: str) -> object:
        member = getattr(_held(self, "target"), name)
        return in_place(member, member)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(_held(self, "target"), name, value)


_hold, _held = object.__setattr__, object.__getattribute__


def _getattr(target: object, name: str, /, *default: object) -> object:
    value = getattr(target, name, *default)
    if type(target) is SharedModule and name[:2] != "__":
        # What it has imported from a library may do anything.
        is_its_own = is_own(getattr(value, "__module__", None)) or not callable(value)
        return handing_on(value) if is_its_own else note(Effect.UNKNOWN, value)
    if isinstance(target, types.ModuleType):
        return note(Effect.UNKNOWN, value) if effect_of(target.__name__, name, value) else handing_on(value)
    if CHANGING_METHOD.fullmatch(name):
        changing(target)
    return (
        note(Effect.UNKNOWN, value) if name == "shuffle" or REFLECTIVE_ATTRIBUTE.fullmatch(name) else handing_on(value)
    )


def _vars(*target: object) -> dict[str, Any]:
    """An object's dictionary may be made only now, so a change to it would look like one to a new object."""
    return vars(*map(changing, target)) if target else sys._getframe(1).f_locals


def builtins() -> Iterator[tuple[str, object]]:
    """The guards, under names that no source can spell, and the built-in functions that need one."""
    for guard in (note, changing, changing_unless_shared, in_place, handing_on, Holder):
        yield f"<{guard.__name__}>", guard
    yield from {"getattr": _getattr, "vars": _vars}.items()
    yield "setattr", lambda target, name, value, /: setattr(changing(target), name, value)
    yield "delattr", lambda target, name, /: delattr(changing(target), name)
