from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sign_on", "0001_initial")]

    operations = [
        migrations.AddField(model_name="identity", name="unverified_names", field=models.TextField(default="")),
    ]
