from celery import Celery

app = Celery("evalhub", fixups=[])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks(["scoring", "rules"])
