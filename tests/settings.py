"""The product's settings, on a data folder and a database of the tests' own."""

import atexit
import gc
import os
import shutil
import tempfile

from tests.support import postgres

_OURS = ("EVALHUB_INIT", "EVALHUB_MEDIA", "EVALHUB_OIDC", "EVALHUB_PASSWORDS", "CELERY_", "DATABASE_URL")
for name in [name for name in os.environ if name.startswith((*_OURS, "LANGFUSE_", "LANGSMITH_"))]:
    del os.environ[name]
# Installers in the tests may need this machine's proxy, but the stand-ins are reached directly.
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost"
os.environ["EVALHUB_DATA_DIR"] = tempfile.mkdtemp(prefix="evalhub-tests-")
atexit.register(shutil.rmtree, os.environ["EVALHUB_DATA_DIR"], ignore_errors=True)
if postgres.WANTED and postgres.BIN:
    os.environ |= {"DATABASE_URL": f"{postgres.shared_address()}/postgres", "EVALHUB_SECRET_KEY": "for the tests"}

from evalhub.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
ALLOWED_PRIVATE_HOSTS = ["127.0.0.1"]

# As in the server. With the usual threshold, collecting takes much of the time of migrating and of rendering pages.
gc.set_threshold(50_000)
