from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("mixtura", "0001_initial"),)

    operations = (
        migrations.AddField("run", "title", models.CharField(blank=True, max_length=120)),
    )
