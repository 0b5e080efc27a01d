"""Every crew of a worker."""

from evalhub.wakeups import Work
from scoring import tasks as scoring
from scoring.crew import Crew

from . import routing

router = Crew(Work.ROUTE, 2, routing.due_projects, routing.route)
CREWS = [router, *scoring.CREWS]
