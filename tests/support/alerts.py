"""What the tests of alerts share."""

ALERTS = "/project/shop/alerts/alert"
FORM = {
    "name": "Drops",
    "enabled": "on",
    "measure": "score",
    "score": "ok",
    "is_above": "False",
    "threshold": 0.6,
    "window_seconds": 3600,
    "min_count": 2,
    "kind": "webhook",
}
NO_DATA = {"measure": "no_data", "score": ""}


def kinds(listener):
    return [request.body["type"].removeprefix("alert.") for request in listener.requests]
