"""`evalhub doctor` tries each part that the server depends on."""

import secrets
import tempfile
from collections.abc import Callable
from functools import partial

import click
from django.db import connection, transaction

from evalhub.db.failures import DISK_FULL
from evalhub.media import storage
from evalhub.media.errors import MissingMediaError
from evalhub.media.models import Media
from evalhub.work import wakeups
from evaluators import sandbox
from evaluators.contract.results import evaluate
from evaluators.contract.samples import Sample
from evaluators.sandbox import Language, Program
from evaluators.sandbox.packages import added_packages
from scoring.executions import health

from .schema import refuse_newer_database

_ECHO = {
    Language.PYTHON: 'def evaluate(ctx):\n    return {"scores": [{"name": "seen", "value": VALUE}]}',
    Language.TYPESCRIPT: 'function evaluate(ctx) { return { scores: [{ name: "seen", value: VALUE }] }; }',
}
_READ = {
    Language.PYTHON: "open(ctx.observation.output).read()",
    Language.TYPESCRIPT: "Deno.readTextFileSync(ctx.observation.output)",
}


def doctor() -> bool:
    checks: dict[str, Callable[[], str]] = {
        "Database": _database,
        "Broker": lambda: wakeups.transport().check(),
        "Workers": _workers,
    }
    checks |= {language.label: partial(_sandbox, language) for language in Language}
    checks["Media"] = _media
    if added_packages():
        checks["Added packages"] = _packages
    is_well = True
    for name, check in checks.items():
        try:
            click.echo(f"{click.style('ok  ', fg='green')} {name}: {check()}")
        except Exception as error:  # noqa: BLE001 (whatever goes wrong is the finding)
            click.echo(
                f"{click.style('FAIL', fg='red')} {name}: {' '.join(str(error).split()) or type(error).__name__}"
            )
            is_well = False
    return is_well


def _database() -> str:
    if refuse_newer_database():
        raise RuntimeError("Its tables are missing or outdated. `evalhub serve` brings them up to date.")
    if health.is_disk_full():
        raise RuntimeError(DISK_FULL.message)
    with transaction.atomic():
        health.beat(0, [])
        health.sign_off(0)
    return f"{connection.display_name} is up to date, and took a write."


def _media() -> str:
    if (newest := Media.objects.stored().last()) is None:
        return "No file is stored yet."
    try:
        storage.read(newest.project_id, newest.public_id, 1)
    except MissingMediaError:
        raise RuntimeError("The newest file is not here. All hosts need the same bucket or data folder.") from None
    return "The newest file can be read from here."


def _workers() -> str:
    if missing := set(wakeups.Kind) - health.served_kinds():
        raise RuntimeError(f"No worker does {' or '.join(sorted(missing))} work. Start one with `evalhub worker`.")
    now = health.measure()
    if now.is_late:
        raise RuntimeError(f"The oldest live job has waited {now.oldest_job}.")
    return f"{now.workers} alive, and no live job is late."


def _packages() -> str:
    for name in added_packages():
        if failure := sandbox.check(Program(Language.PYTHON, f"import {name}\ndef evaluate(ctx): pass", timeout=30)):
            raise RuntimeError(f"{name} does not load in the sandbox. {failure.message}")
    return f"Evaluators can import {', '.join(added_packages())}."


def _sandbox(language: Language) -> str:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(canary := secrets.token_hex(8))
        file.flush()
        [echo], [read] = (
            evaluate(Program(language, _ECHO[language].replace("VALUE", value)), "doctor", [Sample(output=file.name)])
            for value in ("ctx.observation.output", _READ[language])
        )
    if echo.failure:
        raise RuntimeError(echo.failure.message)
    if canary in str(read):
        raise RuntimeError("An evaluator could read a file. Do not run untrusted evaluators here.")
    name = sandbox.python_sandbox() if language is Language.PYTHON else "Deno"
    return f"The {name} sandbox scored an item, and refused to read a file."
