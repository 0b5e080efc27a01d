from django.db import migrations, models

KINDS = [
    ("openai", "OpenAI, or a compatible server"),
    ("azure", "Azure OpenAI"),
    ("anthropic", "Anthropic"),
    ("google-ai-studio", "Gemini"),
    ("bedrock", "Amazon Bedrock"),
    ("google-vertex-ai", "Google Vertex AI"),
]


class Migration(migrations.Migration):
    dependencies = [("llm", "0007_included_prompts")]

    operations = [
        migrations.AlterField(
            "connection", "adapter", models.CharField("kind", choices=KINDS, default="openai", max_length=20)
        ),
    ]
