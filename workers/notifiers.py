"""Delivery of one alert to one webhook or command."""

import urllib.error
import urllib.request
from http.client import HTTPException

import msgspec

from reberth.events.errors import BadInput
from reberth.events.support import programs
from reberth.events.support.text import timestamp
from reberth.events.views import Message
from reberth.workers.jobs.requests import Deliver
from reberth.workers.secrets import resolve

TIMEOUT = 10.0


def deliver(request: Deliver) -> str | None:
    """What went wrong, or None."""
    document = _document(request.position, request.message)
    if request.notifier.webhook:
        return _post(request.notifier.webhook, request.position, document)
    ran = programs.run(request.notifier.command, timeout=TIMEOUT, stdin=document.decode() + "\n")
    return None if ran.ok else ran.complaint


def _document(position: int, message: Message) -> bytes:
    alert = message.alert
    return msgspec.json.encode(
        {
            "id": position,
            "incident": message.incident,
            "status": "resolved" if message.resolved else "firing",
            "code": alert.code,
            "subject": alert.subject,
            "message": alert.message,
            "since": timestamp(alert.since),
            "text": f"{'Resolved' if message.resolved else 'Alert'}: {alert.message}",
        }
    )


def _post(webhook: str, position: int, document: bytes) -> str | None:
    """A webhook's URL is often its secret, so no message repeats any part of it."""
    headers = {"Content-Type": "application/json", "Idempotency-Key": str(position)}
    try:
        url = resolve(webhook)
        if not url.lower().startswith(("http://", "https://")):
            return "the webhook is not an http or https URL"
        opener = urllib.request.build_opener(_NoRedirects)
        opener.open(urllib.request.Request(url, document, headers), timeout=TIMEOUT).close()
    except BadInput as error:
        return error.message
    except urllib.error.HTTPError as error:
        error.close()
        return f"the webhook answered with status {error.code}"
    except OSError as error:
        cause = getattr(error, "reason", error)
        return f"the webhook did not answer: {getattr(cause, 'strerror', None) or 'timed out'}"
    except (HTTPException, ValueError):
        return "the webhook's URL or its answer is malformed"
    return None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, which urllib would follow with a GET that drops the alert."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None
