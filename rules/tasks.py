from django.db import close_old_connections

from evalhub.celery import app
from evalhub.wakeups import Work, wake
from scoring import tasks as scoring
from scoring.crew import Crew

from . import routing

router = Crew(Work.ROUTE, 2, routing.due_projects, routing.route)
CREWS = [router, scoring.live, scoring.queuing, scoring.batch, scoring.judges, scoring.experiments]


@app.task(name=Work.ROUTE.value)
def route() -> None:
    router.drain()


@app.task(name="sweep")
def sweep() -> None:
    """Find what a lost wake-up left, and what has come due by itself: ended leases and quiet periods."""
    close_old_connections()
    for crew in CREWS:
        if crew.due():
            wake(crew.work)
