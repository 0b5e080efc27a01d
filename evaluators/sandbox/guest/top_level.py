"""Gives each item the source's namespace as the top level left it, at the least cost that what the items do allows.

While no item changes anything, the top level runs once. After a change to one of its own objects it runs again. After a
change to a library the process is spent, but for the common settings, which are put back.
"""

import _thread
import decimal
import sys
import warnings
from types import CodeType, ModuleType
from typing import Any

from . import event_loop
from .effects import Effect
from .guards import noted, of_top_level, remember_libraries
from .python_environment import Log
from .shared_modules import SharedModules
from .watching import Watch

# Source that changed its objects is likely to do so again, so these many items get a new namespace unwatched.
_UNWATCHED_ITEMS = 100
# By module, the functions that read and write the state of its generator.
_GENERATORS = {Effect.SEEDS_RANDOM: ("getstate", "setstate"), Effect.SEEDS_NUMPY: ("get_state", "set_state")}


def reseed(*modules: str) -> None:
    for name in modules or _GENERATORS:
        if name in sys.modules:
            sys.modules[name].seed()


class _Settings:
    """The settings that ordinary source changes, often without meaning to, as they are now."""

    def __init__(self) -> None:
        # Entering also makes a warning that was shown once show again.
        self._warnings = warnings.catch_warnings()
        self._warnings.__enter__()
        self._decimal = decimal.getcontext()
        decimal.setcontext(self._decimal.copy())
        self._streams = sys.stdout, sys.stderr
        # `logging.warning` adds a handler if there is none.
        self._handlers = sys.modules["logging"].root.handlers[:] if "logging" in sys.modules else None

    def put_back(self) -> None:
        self._warnings.__exit__(None, None, None)
        decimal.setcontext(self._decimal)
        sys.stdout, sys.stderr = self._streams
        if self._handlers is not None:
            sys.modules["logging"].root.handlers[:] = self._handlers
        event_loop.forget()


class TopLevel:
    """For each item, call `enter` and then `leave`."""

    def __init__(
        self, code: CodeType, modules: SharedModules, names: dict[str, Any], log: Log, *, is_forked: bool
    ) -> None:
        """With `is_forked`, each item has a fork of this process, in which nothing needs to be put back."""
        self._is_forked = is_forked
        self._code, self._modules, self._names, self._log = code, modules, names, log
        self._namespace: dict[str, Any] = {}
        self._watch: Watch | None = None
        self._unwatched = 0
        # The top level's, then the item's.
        self._settings: list[_Settings] = []
        # What the top level did and printed, and the state of each generator that it seeded.
        self._effects: set[str] = set()
        self._printed = ""
        self._seeded: dict[Effect, object] = {}
        remember_libraries()
        # The source's own is still to come.
        self._module_count = len(sys.modules) + 1

    def _run(self) -> None:
        # Registered, because dataclasses look up the module of the class that they decorate.
        module = sys.modules["evaluator"] = ModuleType("evaluator")
        self._namespace = vars(module)
        self._namespace.update(self._names, __warningregistry__={})
        self._modules.forget()
        exec(self._code, self._namespace)
        self._modules.complete()

    def enter(self) -> dict[str, Any]:
        self._log.begin_item()
        if self._is_forked:
            reseed()
            self._run()
        elif self._watch:
            self._log.write(self._printed)
            for module, state in self._seeded.items():
                getattr(sys.modules[module], _GENERATORS[module][1])(state)
        else:
            self._settings.append(_Settings())
            self._run()
            self._unwatched -= 1
            if self._unwatched < 0:
                self._start_watching()
        if self._watch:
            self._settings.append(_Settings())
        return self._namespace

    def leave(self) -> bool:
        """Return whether this process can take another item."""
        if self._is_forked:
            return True
        if self._watch:
            self._settings.pop().put_back()
            if Effect.CHANGES_SOURCE in noted or not self._watch.is_as_it_was():
                noted.update(self._effects)
                self._watch, self._unwatched = None, _UNWATCHED_ITEMS
        if not self._watch:
            self._settings.pop().put_back()
            of_top_level.clear()
        if (count := len(sys.modules) - len(self._modules.loaded())) > self._module_count:
            # A library has imported more. The source may have changed that unseen only in this item.
            self._module_count = count
            remember_libraries()
        if seeded := noted & _GENERATORS.keys():
            reseed(*seeded)
        is_spent = Effect.CHANGES_LIBRARY in noted or Effect.UNKNOWN in noted or _thread._count()
        noted.clear()
        return not is_spent

    def free(self) -> None:
        """Make room after memory has run out."""
        for namespace in self._namespaces():
            namespace.clear()
        noted.add(Effect.UNKNOWN)

    def _namespaces(self) -> list[dict[str, Any]]:
        return [self._namespace, *map(vars, self._modules.loaded())]

    def _start_watching(self) -> None:
        seeded = [module for module in _GENERATORS if module in noted]
        varies = Effect.READS_CLOCK in noted or (Effect.DRAWS in noted and not seeded)
        if not varies and Effect.UNKNOWN not in noted:
            codes = [self._code, *self._modules.codes]
            self._watch = Watch.over(self._namespaces(), codes, lent_objects=Effect.CHANGES_LIBRARY in noted)
        if self._watch:
            self._effects, self._printed = noted.copy(), self._log.printed
            self._seeded = {module: getattr(sys.modules[module], _GENERATORS[module][0])() for module in seeded}
            noted.clear()
        else:
            self._unwatched = _UNWATCHED_ITEMS
