"""What imports remember, so that they can go on after a kill and can tell a source's changes from local ones."""

from django.db import models

from evalhub.db import JSONTextField
from evalhub.projects.models import Project


class Copy(models.Model):
    """One record of a source, and what became of it. It holds ids and digests, and none of the record's content."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    source = models.CharField(max_length=16)
    kind = models.CharField(max_length=20)
    key = models.TextField()
    local_id = models.TextField(default="")
    # Of the record as the source had it. Empty unless all of it was stored, so that the next import tries again.
    digest = models.CharField(max_length=16, default="")
    # Of the local row as the import left it. Empty if no import has written that row.
    state = models.CharField(max_length=16, default="")
    problem = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "source", "kind", "key"], name="one_copy_per_record")]

    def __str__(self) -> str:
        return f"Copy of {self.key} among the {self.kind}"


class Bookmark(models.Model):
    """How far an unfinished import has read one of the source's lists."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    source = models.CharField(max_length=16)
    key = models.CharField(max_length=16)
    position = JSONTextField(default=dict)
    is_done = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "source", "key"], name="one_bookmark_per_list")]

    def __str__(self) -> str:
        return f"Bookmark {self.key}"
