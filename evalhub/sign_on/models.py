from django.conf import settings
from django.db import models


class Identity(models.Model):
    """Who a user is at a provider. Names and addresses change, but the issuer and the subject do not."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identities")
    issuer = models.TextField()
    subject = models.TextField()
    # Whether an access rule made the user an administrator, so that losing it undoes that.
    made_administrator = models.BooleanField(default=False)
    # The names and addresses of the last sign-in that the provider did not verify, one per line. They open nothing.
    unverified_names = models.TextField(default="")

    class Meta:
        verbose_name_plural = "identities"
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"
