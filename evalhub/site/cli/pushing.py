"""Sends what a push has planned. All of it is rehearsed first, so that a refusal leaves the server as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from evaluators.drafts import Draft
from evaluators.files.assignments import check_assignments
from evaluators.files.folder import check_names
from evaluators.files.formats import FolderError
from evaluators.parameters import fitting
from evaluators.sandbox import Language
from evaluators.sandbox.modules import imported_modules

from .client import Client
from .comparison import Item, fingerprint
from .synced_resources import Body, Evaluators, Kind, Modules, Rules

# How the command spells what the server's refusals advise.
_ADVICE = {
    "send allowFailingCases: true": "add --allow-failing-cases",
    "send allowLostOverrides: true": "add --allow-lost-overrides",
}


class Options(NamedTuple):
    allow_failing_cases: bool
    allow_lost_overrides: bool
    note: str


@contextmanager
def _refusing(opening: str) -> Iterator[None]:
    try:
        yield
    except (click.ClickException, FolderError) as error:
        message = str(error)
        for advice, option in _ADVICE.items():
            message = message.replace(advice, option)
        raise click.ClickException(f"{opening} {message}") from None


def _former_name(item: Item) -> str:
    return f"{item.row['name'][:150]} (former, {item.id})"


class Push:
    def __init__(self, client: Client, items: list[Item], planned: list[Item], options: Options) -> None:
        self._client, self._items, self._planned, self._options = client, items, planned, options
        # A module is saved after those that it imports, which reach less of the library than it does.
        self._reach = reach = _reach(self._afterwards(Modules))
        self._modules = sorted(self._saved(Modules), key=lambda item: len(reach[item.key]))
        # New modules that import one another can only be saved once they exist, so they start out empty.
        self._blanks = [item for item in self._modules if not item.remote and _is_in_cycle(item, reach)]

    def rehearse(self) -> None:
        """Raise the refusal that `apply` would meet, and change nothing."""
        if not self._planned:
            return
        with _refusing("Nothing was changed."):
            self._check_references()
        self._rehearse_modules()
        for item in self._saved(Evaluators):
            body = self._evaluator_body(item) | {"modules": self._stand_ins(self._modules)}
            # The name is still that of another evaluator, which gives it up in this push.
            if holder := next((other for other in self._name_losers() if other.row["name"] == body["name"]), None):
                body["name"] = item.row["name"] if item.remote else _former_name(holder)
            self._try(item, body)
        for item in self._saved(Rules):
            self._try(item, self._rule_as_far_as_known(item))

    def apply(self) -> None:
        for item in self._blanks:
            self._empty(item)
        for item in self._modules:
            with _refusing(f"Stopped at {item}."):
                self._save_module(item)
        for item in self._name_losers():
            with _refusing(f"Stopped at {item}."):
                self._free_name(item)
        for item in self._saved(Evaluators):
            with _refusing(f"Stopped at {item}."):
                self._save_evaluator(item)
        for item in self._saved(Rules):
            with _refusing(f"Stopped at {item}."):
                self._save(item, Rules.to_server(item.local or {}, self._ids()))
        # Each is deleted after what named it has let go of it.
        for item in [*self._deleted(Rules), *self._deleted(Evaluators)]:
            self._delete(item)
        reach = _reach({item.key: item.remote or {} for item in self._deleted(Modules)})
        modules = sorted(self._deleted(Modules), key=lambda item: -len(reach[item.key]))
        for item in modules:
            if _is_in_cycle(item, reach):
                self._empty(item)
        for item in modules:
            self._delete(item, language=item.row["language"])

    def _delete(self, item: Item, **query: str) -> None:
        with _refusing(f"Stopped at {item}."):
            self._client.call("DELETE", self._address(item), params=query)
        click.echo(f"Deleted {item}.")
        item.remote = None

    def _saved(self, kind: Kind) -> list[Item]:
        return [item for item in self._planned if item.kind is kind and item.local]

    def _deleted(self, kind: Kind) -> list[Item]:
        return [item for item in self._planned if item.kind is kind and not item.local]

    def _afterwards(self, kind: Kind) -> dict[str, Body]:
        """Return what the server will hold of this kind."""
        bodies = {item.key: item.remote for item in self._items if item.kind is kind}
        bodies |= {item.key: item.local for item in self._planned if item.kind is kind}
        return {key: body for key, body in bodies.items() if body}

    def _ids(self) -> dict[str, str]:
        return {item.key: item.id for item in self._items if item.kind is Evaluators and item.remote}

    def _check_references(self) -> None:
        """Check what the server cannot, since it concerns several things that are not saved yet."""
        evaluators = self._afterwards(Evaluators)
        check_names({key: body["name"] for key, body in evaluators.items()})
        programs = {key: Draft.from_json(body).program for key, body in evaluators.items()}
        for item in self._saved(Rules):
            check_assignments(item.key, item.local or {}, programs)
        for item in self._deleted(Modules):
            for kind in (Evaluators, Modules):
                for key, body in self._afterwards(kind).items():
                    if item.key in _imports(body):
                        raise FolderError(f"The {item} cannot be deleted, since the {kind.name} {key} imports it.")

    def _rehearse_modules(self) -> None:
        """Try each with those before it in place. A dependent must work once the last of its modules is."""
        broken: dict[tuple[str, str], str] = {}
        for index in range(len(self._modules)):
            answer = self._try_next_module(index)
            item = self._modules[index]
            suffix = Path(item.key).suffix
            for user in answer["dependents"]["evaluators"]:
                broken.pop((Evaluators.name, user["name"]), None)
            for name in answer["dependents"]["modules"]:
                broken.pop((Modules.name, name + suffix), None)
            for user in answer["leftBehind"]:
                name = user["name"] + (suffix if user["kind"] == Modules.name else "")
                broken[user["kind"], name] = f"The {item} breaks the {user['kind']} “{name}”. {user['reason']}"
        # What this push saves is tried in its new form, and what it deletes need not work.
        for item in self._planned:
            if item.remote:
                broken.pop((item.kind.name, item.remote["name"]), None)
        if broken:
            raise click.ClickException("\n".join(["Nothing was changed.", *broken.values()]))

    def _try_next_module(self, index: int) -> Body:
        """In a cycle, only trying shows which module loads before the others. That one takes this place."""
        first, refusals = self._modules[index], []
        for item in (one for one in self._modules[index:] if one.key in self._reach[first.key]):
            try:
                answer = self._try(item, self._module_body(item) | {"modules": self._stand_ins(self._modules[:index])})
            except click.ClickException as refusal:
                refusals.append(refusal)
            else:
                self._modules.remove(item)
                self._modules.insert(index, item)
                return answer
        raise refusals[0]

    def _stand_ins(self, saved: list[Item]) -> list[Body]:
        blanks = [(item.local or {}) | {"sourceCode": ""} for item in self._blanks if item not in saved]
        return [Modules.to_server(body, {}) for body in [*blanks, *(item.local or {} for item in saved)]]

    def _empty(self, item: Item) -> None:
        """The lock file remembers the empty text, so that a push that stops here can be repeated."""
        blank = (item.local or item.remote or {}) | {"sourceCode": ""}
        with _refusing(f"Stopped at {item}."):
            self._send(item, {"language": blank["language"], "sourceCode": "", "force": True})
        item.remote, item.agreed = blank, fingerprint(blank)

    def _module_body(self, item: Item) -> Body:
        # A dependent that breaks is left behind, to be moved by a later step of this push.
        own = {name: value for name, value in (item.local or {}).items() if name != "name"}
        return own | {"force": True, "allowFailingCases": self._options.allow_failing_cases}

    def _evaluator_body(self, item: Item) -> Body:
        body = Evaluators.to_server(item.local or {}, {}) | {
            "note": self._options.note,
            "allowFailingCases": self._options.allow_failing_cases,
            "allowLostOverrides": self._options.allow_lost_overrides,
            "replacedRuleIds": [rule.id for rule in self._planned if rule.kind is Rules and rule.remote],
        }
        # Unblocking a judge calls its model and may fail, which is no reason to stop. So it is asked for separately.
        return {name: value for name, value in body.items() if name != "active" or not _is_to_be_unblocked(item)}

    def _rule_as_far_as_known(self, item: Item) -> Body:
        """Return the rule without what depends on unsaved evaluators, which `_check_references` has covered."""
        rule = {name: value for name, value in (item.local or {}).items() if name not in ("mappings", "parameters")}
        body = Rules.to_server(rule, self._ids())
        return body if body["evaluatorAssignments"] else body | {"enabled": False}

    def _name_losers(self) -> list[Item]:
        """Return the evaluators whose names go to others."""
        new_owners = {item.local["name"]: item for item in self._saved(Evaluators) if item.local}
        stored = (item for item in self._planned if item.kind is Evaluators and item.remote)
        return [item for item in stored if new_owners.get(item.row["name"], item) is not item]

    def _free_name(self, item: Item) -> None:
        renaming = {"name": _former_name(item)}
        row = self._send(item, renaming)
        item.remote, item.revision = Evaluators.from_server(row, {}), row["revision"]
        item.agreed = fingerprint(item.remote)

    def _save_module(self, item: Item) -> None:
        answer = self._save(item, self._module_body(item))
        for user in answer["dependents"]["evaluators"]:
            for moved in (one for one in self._items if one.kind is Evaluators and one.id == user["id"]):
                # A revision that went up by more is someone else's edit.
                if user["revision"] == moved.revision + 1:
                    moved.revision += 1
                    click.echo(f"Moved {moved} to that text, now at version {user['version']}.")

    def _save_evaluator(self, item: Item) -> None:
        # The rehearsal has run the cases, and a judge's cost money.
        row = self._save(item, self._evaluator_body(item) | {"allowFailingCases": True})
        for rule in (one for one in self._items if one.kind is Rules and one.remote):
            values = (rule.remote or {}).get("parameters", {}).get(item.key, {})
            rule.revision += fitting(values, row["parameters"]) != values
        if _is_to_be_unblocked(item):
            try:
                self._client.call("PATCH", self._address(item), json={"active": True})
            except click.ClickException as error:
                click.echo(error.message)
                item.remote = Evaluators.from_server(row, {})
                item.agreed = fingerprint(item.remote)

    def _save(self, item: Item, body: Body) -> Body:
        row = self._send(item, body)
        version = f", now at version {row['version']}" if "version" in row else ""
        click.echo(f"{'Updated' if item.row else 'Created'} {item}{version}.")
        item.id, item.remote = row.get("id", ""), item.local
        return row

    def _try(self, item: Item, body: Body) -> Body:
        with _refusing(f"Nothing was changed, because of {item}."):
            return self._send(item, body | {"dryRun": True})

    def _send(self, item: Item, body: Body) -> Body:
        if item.kind is Modules:
            return self._client.call("PUT", self._address(item), json=body)
        if item.remote:
            return self._client.call("PATCH", self._address(item), json=body | {"revision": item.revision})
        return self._client.call("POST", item.kind.path, json=body)

    def _address(self, item: Item) -> str:
        return f"{item.kind.path}/{Path(item.key).stem if item.kind is Modules else item.id}"


def _is_to_be_unblocked(item: Item) -> bool:
    return bool(item.local and item.local["active"] and item.row.get("pausedMessage"))


def _reach(library: dict[str, Body]) -> dict[str, set[str]]:
    """Return each module's key with the keys of all that it imports, directly or not, and with its own."""
    imports = {key: _imports(body) & library.keys() for key, body in library.items()}
    reach = {key: {key} for key in library}
    for found in reach.values():
        while more := {key for importer in found for key in imports[importer]} - found:
            found |= more
    return reach


def _is_in_cycle(module: Item, reach: dict[str, set[str]]) -> bool:
    return any(module.key in reach[key] for key in reach[module.key] - {module.key})


def _imports(body: Body) -> set[str]:
    """Return the keys of the modules that a module or an evaluator imports."""
    if "sourceCode" not in body:
        return set()
    language = Language(body.get("language") or body["sourceCodeLanguage"])
    names = imported_modules(language, body["sourceCode"], is_module="language" in body)
    return {name + language.suffix for name in names}
