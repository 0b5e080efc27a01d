from dataclasses import dataclass
from typing import TypedDict

from django.core.exceptions import ValidationError
from django.dispatch import Signal
from django.utils import timezone

from evalhub.db import write_transaction
from evalhub.lib.secrets import UnreadableError, seal, unseal, validate_headers
from evalhub.projects import audit
from evalhub.work.calls import CallError

from .models import Connection, ModelPrice, connection_named
from .pricing.prices import PriceList
from .providers import Endpoint, Habits, Mode, Reply
from .providers.cloud_keys import CLOUDS
from .providers.failures import BAD_KEY, NO_CONNECTION, NO_DEFAULT

# The key in a connection's config, as Langfuse names it, and the kinds of connection that have that API.
USE_RESPONSES = "useResponsesApi"
RESPONSES_ADAPTERS = (Connection.Adapter.OPENAI, Connection.Adapter.AZURE)
# Each new model name is tried against all of a project's prices while spans arrive.
MAX_PRICES = 500

# Sent outside any transaction, before a project's connections or prices change, with `project_id` and with the
# `connections` and `prices` as they would be. A receiver refuses the change by raising ValidationError.
models_changing = Signal()


class FormerNameError(ValidationError):
    def __init__(self, name: str, renamed: Connection) -> None:
        super().__init__(f"The connection “{renamed}” had the name “{name}”, and judges saved with it still use it.")


class Secrets(TypedDict):
    key: str
    headers: dict[str, str]


@dataclass(frozen=True)
class Model:
    """A model that is ready to be called."""

    connection: Connection
    name: str
    endpoint: Endpoint
    # Loaded with the model, so that a call's thread needs no database.
    prices: PriceList
    # Calls add to these, and `remember_habits` stores them.
    habits: Habits

    @property
    def mode(self) -> Mode:
        return self.habits.mode

    def cost(self, usage: dict[str, int], answered_as: str = "") -> float | None:
        """In US dollars, or None if it is unknown. `answered_as` is the model's name in the provider's answer."""
        if not usage:
            return None
        provider, server = self.endpoint.adapter, self.endpoint.base_url
        return self.prices.cost(
            self.name, usage, timezone.now(), provider=provider, server=server, answered_as=answered_as
        )

    def cost_of(self, reply: Reply) -> float | None:
        """What the provider says that it charged wins over any price."""
        return self.cost(reply.usage, reply.model) if reply.cost is None else reply.cost


def find_model(project_id: int, provider: str = "", name: str = "") -> Model:
    """Without a provider, the project's default. Raises CallError."""
    connection = connection_named(list(Connection.objects.filter(project_id=project_id)), provider)
    if connection is None and provider:
        raise CallError(f"There is no model connection “{provider}”. Add it under Models.", blocks=NO_CONNECTION)
    if connection is None:
        raise CallError("The project has no default model. Connect one under Models.", blocks=NO_DEFAULT)
    return model_of(connection, name or connection.default_model)


def model_of(connection: Connection, name: str) -> Model:
    try:
        secrets = unseal(connection.secrets)
    except UnreadableError as error:
        raise CallError(str(error), blocks=BAD_KEY) from None
    version, headers = str(connection.config.get("apiVersion", "")), tuple(secrets["headers"].items())
    endpoint = Endpoint(
        connection.adapter,
        connection.base_url,
        version,
        secrets["key"],
        headers,
        uses_responses(connection),
        region=connection.region,
        may_borrow=connection.adapter in CLOUDS and connection.may_borrow,
    )
    habits = Habits.from_json(connection.modes.get(name))
    return Model(connection, name, endpoint, PriceList.of(connection.project_id), habits)


def uses_responses(connection: Connection) -> bool:
    return connection.adapter in RESPONSES_ADAPTERS and connection.config.get(USE_RESPONSES) is True


def remember_habits(model: Model) -> None:
    """Adds to what other workers have learned. A connection that was edited meanwhile starts afresh."""
    connection = model.connection
    if model.habits == Habits.from_json(connection.modes.get(model.name)):
        return
    unedited = Connection.objects.filter(pk=connection.pk, updated_at=connection.updated_at)
    connection.modes = unedited.values_list("modes", flat=True).first() or {}
    model.habits.learn(Habits.from_json(connection.modes.get(model.name)))
    connection.modes[model.name] = model.habits.to_json()
    unedited.update(modes=connection.modes)


def set_secrets(connection: Connection, key: str | None, headers: dict[str, str] | None) -> None:
    """Put them on an edited connection that is not saved yet. None keeps what is stored, unless the address changed."""
    before = Connection.objects.filter(pk=connection.pk).first()
    secrets: Secrets = {"key": "", "headers": {}}
    try:
        stored: Secrets = unseal(before.secrets) if before else secrets
    except UnreadableError as error:
        if key is None:
            raise ValidationError(str(error)) from None
        stored = secrets
    if before and (before.adapter, before.base_url) == (connection.adapter, connection.base_url):
        secrets = stored
    elif key is None and (stored["key"] or (stored["headers"] and headers is None)):
        # Otherwise whoever may edit a connection could have its secrets sent to a server of their own.
        missing = "the key, and any headers," if stored["key"] else "the headers"
        raise ValidationError(f"The address or the kind changed, so enter {missing} again.")
    if key is not None:
        secrets["key"] = key
    if headers is not None:
        validate_headers(headers)
        secrets["headers"] = headers
    connection.check_key(secrets["key"], secrets["headers"])
    connection.secrets, connection.header_names = seal(secrets), list(secrets["headers"])
    connection.modes, connection.paused_until = {}, None


def rename_connection(connection: Connection, name: str) -> None:
    """Give an unsaved connection a name, and keep the stored one for the judges and experiments that use it."""
    names = dict.fromkeys([*connection.former_names, connection.provider])
    connection.provider, connection.former_names = name, [one for one in names if one not in ("", name)]


def check_connection(connection: Connection) -> None:
    """Ask the other apps whether a new or edited connection may be saved. Raises ValidationError."""
    project_id = connection.project_id
    others = list(Connection.objects.filter(project_id=project_id).exclude(pk=connection.pk))
    connection.default_model = connection.default_among(others)
    models_changing.send(
        None, project_id=project_id, connections=[connection, *others], prices=PriceList.of(project_id)
    )


def check_prices(project_id: int, prices: PriceList) -> None:
    """Ask the other apps whether the project's prices may become these. Raises ValidationError."""
    connections = list(Connection.objects.filter(project_id=project_id))
    models_changing.send(None, project_id=project_id, connections=connections, prices=prices)


def save_connection(connection: Connection, *, takes_over_name: bool = False) -> Connection:
    """Save one that has passed `check_connection`. A project's first model becomes its default.

    Taking another's former name redirects that one's judges, so it raises FormerNameError unless it is meant.
    """
    with write_transaction(connection.project_id, "connections"):
        others = Connection.objects.filter(project_id=connection.project_id).exclude(pk=connection.pk)
        if others.filter(provider=connection.provider).exists():
            raise ValidationError(f"There is a connection named “{connection.provider}” already.")
        connection.default_model = connection.default_among(others)
        if connection.default_model:
            others.update(default_model="")
        for other in others:
            if connection.provider in other.former_names:
                if not takes_over_name:
                    raise FormerNameError(connection.provider, other)
                other.former_names.remove(connection.provider)
                other.save(update_fields=["former_names"])
        connection.updated_at = timezone.now()
        connection.save()
        address = connection.base_url.partition("?")[0] or connection.adapter
        audit.record(connection.project_id, f"Saved the model connection “{connection}”, to {address}")
    return connection


def delete_connection(connection: Connection) -> None:
    with write_transaction(connection.project_id, "connections"):
        audit.record(connection.project_id, f"Deleted the model connection “{connection}”")
        connection.delete()


def check_room(price: ModelPrice) -> None:
    if not price.pk and ModelPrice.objects.filter(project_id=price.project_id).count() >= MAX_PRICES:
        raise ValidationError(f"A project has at most {MAX_PRICES} prices. Delete some, or let one match more models.")


def save_price(price: ModelPrice) -> ModelPrice:
    """Save a valid price. It replaces the stored one of the same public id."""
    with write_transaction(price.project_id, "prices"):
        same = ModelPrice.objects.filter(project_id=price.project_id, public_id=price.public_id)
        price.pk = same.values_list("pk", flat=True).first()
        audit.record(price.project_id, f"{'Changed' if price.pk else 'Entered'} the price of “{price}”")
        price.save()
    return price


def delete_price(price: ModelPrice) -> None:
    with write_transaction(price.project_id, "prices"):
        audit.record(price.project_id, f"Deleted the price of “{price}”")
        price.delete()
