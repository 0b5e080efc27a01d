"""SDKs send fields that evalhub has no use for, so a body may have unknown keys. A misspelled one would lose data."""

from collections.abc import Collection, Mapping


def misspellings(body: Mapping[str, object], names: Collection[str]) -> dict[str, str]:
    """What to say of each key that has a value and is another spelling of a field that the body lacks."""
    unknown = [key for key, value in body.items() if key not in names and value is not None]
    absent = {_stem(name): name for name in names if body.get(name) is None} if unknown else {}
    return {key: f"There is no such field. Use {absent[_stem(key)]}." for key in unknown if _stem(key) in absent}


def _stem(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").removesuffix("s")
