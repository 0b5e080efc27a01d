"""Results pair by their item's input and expected output, and no longer by its metadata too."""

from django.db import migrations

from evalhub.datasets.models import fingerprint
from evalhub.lib.text import decode


def take_fingerprints(apps, schema_editor):
    model = apps.get_model("experiments", "RunItem")
    results = model.objects.using(schema_editor.connection.alias)
    rows = results.exclude(source=None).exclude(observation=None).order_by("pk")
    columns, last = ("pk", "source__input", "observation__content__expected_output"), 0
    while page := list(rows.filter(pk__gt=last).values_list(*columns)[:200]):
        changed = [model(pk=pk, fingerprint=fingerprint(input, decode(expected))) for pk, input, expected in page]
        results.bulk_update(changed, ["fingerprint"])
        last = page[-1][0]


class Migration(migrations.Migration):
    dependencies = [("experiments", "0005_repetitions_and_pairwise")]

    operations = [migrations.RunPython(take_fingerprints, migrations.RunPython.noop)]
