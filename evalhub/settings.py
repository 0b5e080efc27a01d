from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured

from evalhub.lib import data_folder
from evalhub.sign_on.config import read_sign_on

django_stubs_ext.monkeypatch()
env = environ.Env()

PACKAGE_DIR = Path(__file__).resolve().parent
DATA_DIR = data_folder.locate()

DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("EVALHUB_ALLOWED_HOSTS", default=[])]

# The address that people use. With https, a proxy in front has the certificate, and its word on the client is taken.
PUBLIC_URL = urlsplit(env("EVALHUB_URL", default=""))
if PUBLIC_URL.geturl():
    if PUBLIC_URL.scheme not in ("http", "https") or not PUBLIC_URL.hostname or PUBLIC_URL.path.strip("/"):
        raise ImproperlyConfigured("EVALHUB_URL must be a scheme and a host, such as https://evalhub.example.com.")
    ALLOWED_HOSTS.append(PUBLIC_URL.hostname)
    CSRF_TRUSTED_ORIGINS = [f"{PUBLIC_URL.scheme}://{PUBLIC_URL.netloc}"]
BEHIND_TLS = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PUBLIC_URL.scheme == "https"
SECURE_HSTS_SECONDS = 180 * 24 * 3600 if BEHIND_TLS else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = BEHIND_TLS
# Probes and exporters inside the network reach the server directly, and follow no redirect.
SECURE_REDIRECT_EXEMPT = ["^api/", "^v1/"]

DATABASES: dict[str, dict[str, Any]] = {
    "default": env.db("DATABASE_URL")
    if env("DATABASE_URL", default="")
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": data_folder.database(DATA_DIR)}
}
DATABASES["default"] |= {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
DATABASES["default"]["ENGINE"] = DATABASES["default"]["ENGINE"].replace("django.db.backends", "evalhub.db.backends")
SECRET_KEY = env("EVALHUB_SECRET_KEY", default="")
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    SECRET_KEY = SECRET_KEY or data_folder.secret_key(DATA_DIR)
    DATABASES["default"]["OPTIONS"] = {
        # A transaction that starts as a reader fails at once when it turns out to write; this way it waits its turn.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        # A transaction keeps up to 16 MB of changes in memory, so that it writes each page once.
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864; "
            "PRAGMA cache_spill=4000"
        ),
    }
elif not SECRET_KEY:
    raise ImproperlyConfigured("With PostgreSQL, set EVALHUB_SECRET_KEY to one long random text on every host.")
else:
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 3)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "unfold.apps.BasicAppConfig",
    "evalhub.site.apps.EvalhubAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_ace",
    "drf_spectacular_sidecar",
    "evalhub.projects",
    "evalhub.sign_on",
    "evalhub.traces",
    "evalhub.search",
    "evalhub.media",
    "evalhub.masking",
    "evalhub.llm",
    "evalhub.prompts",
    "evalhub.datasets",
    "evaluators",
    "scoring",
    "scoring.experiments",
    "scoring.review",
    "scoring.analytics",
    "scoring.alerts",
    "scoring.langsmith",
    "evalhub.site.importing",
    "rules",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "evalhub.ui.middleware.content_security_policy",
    "evalhub.ui.middleware.storable_text",
    "evalhub.site.outages.limit_and_explain",
    "evalhub.api.middleware.straight_to_the_api",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "evalhub.projects.middleware.project_prefix",
    "evalhub.ui.middleware.viewer_time_zone",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "evalhub.ui.submissions.act_once",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "evalhub.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The first is where a wheel puts them, the second where a checkout has them.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "django.templatetags.static",
                "evalhub.ui.display",
                "evalhub.ui.extending",
            ],
        },
    }
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"

LOGIN_URL = "/login/"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = LOGIN_URL
# Cookies are shared between the ports of a host, so Django's default names would clash with other local sites.
SESSION_COOKIE_NAME = "evalhub_session"
CSRF_COOKIE_NAME = "evalhub_csrf"
CSRF_FAILURE_VIEW = "evalhub.ui.submissions.offer_to_resend"
SIGN_ON = read_sign_on(env.ENVIRON)
AUTHENTICATION_BACKENDS = SIGN_ON.backends
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=15)
# By address as well, so that a stranger cannot lock a person out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "locked_out.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "evalhub.sign_on.backends.PasswordsAllowedValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 2**20

TIME_ZONE = "UTC"
USE_I18N = False

STATIC_URL = "/static/"
STATICFILES_DIRS = [PACKAGE_DIR / "static"]
WHITENOISE_USE_FINDERS = True

# Images, audio and other files are kept in the data folder, or in an S3 bucket.
MEDIA_BUCKET = env("EVALHUB_MEDIA_BUCKET", default="")
MEDIA_ROOT = DATA_DIR / "media"
STORAGES = {
    "default": {
        "BACKEND": "evalhub.media.s3.BucketStorage",
        "OPTIONS": {"bucket_name": MEDIA_BUCKET, "location": env("EVALHUB_MEDIA_PREFIX", default="media")},
    }
    if MEDIA_BUCKET
    else {"BACKEND": "evalhub.media.storage.FolderStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "format": "{asctime} {levelname} {name}: {message}",
            "style": "{",
            "class": "evalhub.lib.logs.Formatter",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django.request": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
        # Celery would log the text of a task's exception.
        "celery.app.trace": {"level": "CRITICAL"},
    },
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["evalhub.projects.authentication.KeyAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["evalhub.projects.authentication.KeyScope"],
    "DEFAULT_PARSER_CLASSES": ["evalhub.api.parsers.CleanJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["evalhub.media.rendering.JSONRenderer"],
    "EXCEPTION_HANDLER": "evalhub.api.errors.handle",
    "DEFAULT_SCHEMA_CLASS": "evalhub.api.schema.Schema",
    "UNAUTHENTICATED_USER": None,
    "URL_FORMAT_OVERRIDE": None,
}

ALLOWED_PRIVATE_HOSTS = env.list("EVALHUB_ALLOWED_PRIVATE_HOSTS", default=[])
PROXY_RESOLVES_NAMES = env.bool("EVALHUB_PROXY_RESOLVES_NAMES", default=False)
CLOUD_IDENTITY_PROJECTS = env.list("EVALHUB_CLOUD_IDENTITY_PROJECTS", default=[])

vars().update(env.email_url("EMAIL_URL") if env("EMAIL_URL", default="") else {"EMAIL_HOST": ""})
EMAIL_TIMEOUT = 15
DEFAULT_FROM_EMAIL = env("EVALHUB_EMAIL_FROM", default="evalhub@localhost")
ALERT_SECONDS = env.float("EVALHUB_ALERT_SECONDS", default=30)

# How long a page or a GET of the API may read before it is stopped.
READ_SECONDS = env.float("EVALHUB_READ_SECONDS", default=15)
# How long a worker may be silent before others take over its executions.
LEASE_SECONDS = env.float("EVALHUB_LEASE_SECONDS", default=30)

CELERY_BROKER_URL = env("CELERY_BROKER_URL", default="")
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if CELERY_BROKER_URL:
    CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 1, "socket_timeout": 2, "max_retries": 0}
else:
    CELERY_BROKER_URL = "filesystem://localhost"
    CELERY_BROKER_TRANSPORT = "evalhub.work.transports.spool:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": DATA_DIR / "spool"}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 0
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False

RQ_URL = env("EVALHUB_RQ_URL", default="")
RQ_QUEUES = {
    f"evalhub-{kind}": {
        "URL": RQ_URL,
        "SERIALIZER": "rq.serializers.JSONSerializer",
    }
    for kind in ("live", "batch", "network")
}
RQ_SHOW_ADMIN_LINK = False

SPECTACULAR_SETTINGS = {
    "TITLE": "evalhub",
    "VERSION": "1",
    "DESCRIPTION": "Langfuse's API is under /api/public, and evalhub's own under /api/v1.",
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": [],
    "APPEND_COMPONENTS": {
        "securitySchemes": {
            "keys": {"type": "http", "scheme": "basic", "description": "The public key, and the secret key."}
        }
    },
}

UNFOLD = {
    "SITE_TITLE": "evalhub",
    "SITE_HEADER": "evalhub",
    "SITE_SYMBOL": "fact_check",
    "SITE_URL": None,
    "SHOW_VIEW_ON_SITE": False,
    "SHOW_HISTORY": False,
    "STYLES": [f"{STATIC_URL}evalhub/{name}.css" for name in ("base", "content", "editor")],
    "SCRIPTS": [f"{STATIC_URL}evalhub/{name}.js" for name in ("page", "forms", "polling", "filter-builder")],
    "SIDEBAR": {"navigation": "evalhub.site.navigation.sidebar"},
}
