"""Serves a project's shared modules to the import system, as the package `lib`."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from .effects import Effect
from .guards import SharedModule, noted


class SharedModules:
    """A finder and a loader. `compiled` holds each module's code by its dotted name, or the reason why it has none."""

    def __init__(self, compiled: Mapping[str, CodeType | SyntaxError], names: dict[str, Any]) -> None:
        self._compiled, self._names = compiled, names
        self._dotted = ("lib", *compiled) if compiled else ()
        self._is_complete = False
        self.codes = [code for code in compiled.values() if isinstance(code, CodeType)]
        if compiled:
            sys.meta_path.insert(0, self)

    def loaded(self) -> list[ModuleType]:
        return [sys.modules[name] for name in self._dotted if name in sys.modules]

    def forget(self) -> None:
        """Have each module run again at its next import."""
        self._is_complete = False
        for name in self._dotted:
            sys.modules.pop(name, None)

    def complete(self) -> None:
        """Load those that only a function imports, to be kept with the top level. That import reports what fails."""
        for name in self._compiled:
            if name not in sys.modules:
                with suppress(Exception, SystemExit):
                    import_module(name)
        self._is_complete = True

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=name == "lib") if name in self._dotted else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return SharedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if self._is_complete:
            noted.add(Effect.CHANGES_SOURCE)
        if isinstance(code := self._compiled.get(module.__name__), SyntaxError):
            raise code.with_traceback(None)
        if code:
            vars(module).update(self._names, __warningregistry__={})
            exec(code, vars(module))
