from django.db import migrations


def fill_reviews(apps, schema_editor):
    """An item named only its first reviewer. The scores say what each person answered, and who else did."""
    alias = schema_editor.connection.alias
    items, reviews, scores, asked = (
        apps.get_model(name).objects.using(alias)
        for name in ("review.QueueItem", "review.Review", "scoring.Score", "review.Queue_configs")
    )
    taken = items.exclude(last_answered_at=None, held_until=None).select_related("observation").order_by("pk")
    last = 0
    while page := list(taken.filter(pk__gt=last)[:500]):
        last = page[-1].pk
        for item in page:
            shared = {"project_id": item.project_id, "item_id": item.pk}
            if not item.last_answered_at:
                reviews.create(reviewer_id=item.reviewer_id, held_until=item.held_until, **shared)
                continue
            questions = set(asked.filter(queue_id=item.queue_id).values_list("scoreconfig_id", flat=True))
            target = {"trace_id": item.observation.trace_id, "span_id": item.observation.span_id}
            given = list(scores.filter(project_id=item.project_id, sent_id__startswith="review-", **target))
            here = [score for score in given if score.queue_id == str(item.queue_id)]
            times = {item.reviewer_id: item.last_answered_at} | {score.author_id: score.updated_at for score in here}
            for person, time in times.items():
                answers = {
                    str(score.config_id): _value(score)
                    for score in given
                    if score.author_id == person and (score in here or score.config_id in questions)
                }
                reviews.create(reviewer_id=person, answered_at=time, answers=answers, **shared)
            items.filter(pk=item.pk).update(answer_count=len(times))


def _value(score):
    return {"BOOLEAN": bool(score.number), "NUMERIC": score.number}.get(score.data_type, score.text)


class Migration(migrations.Migration):
    dependencies = [("review", "0003_second_opinions"), ("scoring", "0009_overrides")]

    operations = [migrations.RunPython(fill_reviews)]
