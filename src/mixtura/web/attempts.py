"""The limit on guessing passwords, and on making accounts."""

import ipaddress
import re
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from mixtura.web.models import Attempt

_MINUTES = 15
# The tightest limit is on the pair, so that one stranger cannot lock an owner out.
_AT_ACCOUNT_FROM_ADDRESS, _FROM_ADDRESS, _AT_ACCOUNT = 5, 30, 50


def _digest(username: str) -> str:
    return salted_hmac("attempt", username.casefold(), algorithm="sha256").hexdigest()


def _address(request: HttpRequest) -> str:
    """The client's address. Behind the trusted proxy, that is the last in X-Forwarded-For."""
    config, text = settings.MIXTURA, request.META["REMOTE_ADDR"]
    if config.public_url and config.proxy in (text, "*"):
        text = request.headers.get("X-Forwarded-For", text).rpartition(",")[2].strip()
    try:
        address = ipaddress.ip_address(re.sub(r"^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$", r"\1\2", text))
    except ValueError:
        return text[:64]
    return str(getattr(address, "ipv4_mapped", None) or address)


@transaction.atomic
def count(request: HttpRequest, username: str) -> None:
    """Record a try before it is judged, so that tries sent together are limited too."""
    Attempt.objects.filter(time__lt=timezone.now() - timedelta(minutes=_MINUTES)).delete()
    account, address = _digest(username), _address(request)
    at_account = Attempt.objects.filter(account=account)
    if (
        at_account.filter(address=address).count() >= _AT_ACCOUNT_FROM_ADDRESS
        or Attempt.objects.filter(address=address).count() >= _FROM_ADDRESS
        or at_account.count() >= _AT_ACCOUNT
    ):
        raise ValidationError(f"Too many attempts. Wait {_MINUTES} minutes, then try again.")
    Attempt.objects.create(account=account, address=address)


def forgive(username: str, request: HttpRequest | None = None) -> None:
    """Forget the tries at an account: those from the request's address, or else all."""
    tries = Attempt.objects.filter(account=_digest(username))
    (tries.filter(address=_address(request)) if request else tries).delete()
