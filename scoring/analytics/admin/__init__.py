"""The addresses of the analytics pages."""

from evalhub.ui.pages import page

from . import calibrating, causes, trends
from . import dashboards as _dashboards  # noqa: F401

URLS = [
    page("analytics/", trends.analytics, "analytics"),
    page("analytics/calibration/", calibrating.calibration, "calibration"),
    *causes.URLS,
]
