from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("langsmith", "0001_initial")]

    operations = [
        migrations.AddField(model_name="tracingproject", name="is_uncounted", field=models.BooleanField(default=False)),
    ]
