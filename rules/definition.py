"""What a person sets on a rule. It needs no Django, so that the client commands can read rules.toml by it."""

from dataclasses import dataclass, field, fields

# The target of a rule that runs when an application asks for a check, and never on what arrives.
REQUEST = "request"


@dataclass
class RuleSettings:
    """Each is a column of `Rule`, which adds its limits. The form, the API, Clone and Git take the list from here."""

    name: str
    enabled: bool = True
    target: str = "observation"
    quiet_seconds: int | None = None
    time_limit_seconds: int | float | None = None
    filter: list = field(default_factory=list)
    sampling: int | float = 1


# What the API calls each setting.
API_NAMES = {one.name: one.name[0] + one.name.title().replace("_", "")[1:] for one in fields(RuleSettings)}
