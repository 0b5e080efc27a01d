from django import template
from django.conf import settings

from ..config import SignOn
from ..views import start_address

register = template.Library()
register.simple_tag(start_address)


@register.simple_tag
def sign_on_settings() -> SignOn:
    return settings.SIGN_ON
