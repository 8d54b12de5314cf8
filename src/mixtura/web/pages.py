"""What all pages share: their headers, their context, their assets and the page for an error."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import DisallowedHost
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string

type View = Callable[[HttpRequest], HttpResponse]

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_ASSETS = {"site.css": "text/css", "site.js": "text/javascript", "icon.svg": "image/svg+xml"}


def strict_headers(respond: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return middleware


def common_context(request: HttpRequest) -> dict[str, Any]:
    return {"config": settings.MIXTURA}


@login_not_required
def asset(request: HttpRequest, name: str) -> HttpResponse:
    if name not in _ASSETS:
        raise Http404
    file = (Path(__file__).parent / "static" / name).open("rb")
    return FileResponse(file, content_type=_ASSETS[name], headers={"Cache-Control": "max-age=600"})


def problem(status: int, title: str, advice: str) -> HttpResponse:
    """Rendered without the request, whose session or database may be what is broken."""
    page = render_to_string("problem.html", {"title": title, "advice": advice})
    return HttpResponse(page, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        advice = "This server does not answer to that name. Its operator can add it: --allow-host."
        return problem(400, "Unknown host name", advice)
    return problem(400, "That request was not understood", "Go back, reload and try again.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    advice = (
        "Go back, reload the page and send it again; cookies must be allowed. "
        "If this server is behind a proxy, its operator must give --public-url."
    )
    return problem(403, "That form has expired", advice)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(404, "Nothing here", "It may have been deleted, or belong to another account.")


def server_error(request: HttpRequest) -> HttpResponse:
    return problem(500, "The server met a fault", "Try again. The details are in the server's log.")
