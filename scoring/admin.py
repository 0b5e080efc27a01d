"""Django looks for an app's admins here. Each package registers its own."""

import scoring.batches.admin
import scoring.erasing.admin
import scoring.executions.admin
import scoring.previews.admin
import scoring.retention.admin
import scoring.scores.admin.configs
import scoring.scores.admin.scores
import scoring.traces.observations
import scoring.traces.sessions  # noqa: F401
