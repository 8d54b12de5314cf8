"""The server process: waitress answers pages while the workers' threads watch the jobs."""

import logging
import signal
import socket
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from waitress.channel import HTTPChannel
from waitress.server import create_server
from waitress.task import ErrorTask
from waitress.utilities import RequestEntityTooLarge

from mixtura.errors import InputError
from mixtura.findings import Option
from mixtura.web import installation
from mixtura.web.config import MB, Config, bracketed
lazy from mixtura.web.workers import working  # Its models need Django to be set up.

# Room for the other fields of an upload form. The form checks the file's exact size.
_FORM_BYTES = 65_536


class _Refusal(ErrorTask):
    """What waitress answers by itself, from a request's headers alone."""

    def execute(self) -> None:
        if isinstance(self.request.error, RequestEntityTooLarge):
            self.request.error.body = settings.MIXTURA.limits.upload_complaint
        super().execute()


class _Channel(HTTPChannel):
    error_task_class = _Refusal

    def send_continue(self) -> None:
        """waitress would invite the body even of a request that it has refused."""
        if self.request.error is None:
            super().send_continue()


def serve(config: Config, announce: Callable[[str], None]) -> None:
    """Serve until Ctrl-C or SIGTERM. `announce` is given the address once it answers."""
    _log_to_stderr()
    with _listen(config) as listener:
        installation.create(config.data_dir)
        with installation.sole_use(config.data_dir):
            installation.load(config)
            call_command("clearsessions")
            server = _http_server(config, listener)
            with working(config.workers):
                for number in (signal.SIGINT, signal.SIGTERM):
                    signal.signal(number, signal.default_int_handler)
                announce(f"http://{bracketed(config.host)}:{listener.getsockname()[1]}/")
                server.run()


def _listen(config: Config) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        return socket.create_server((config.host, config.port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {bracketed(config.host)}:{config.port}: {error.strerror}. "
            "Choose another ",
            Option("port"),
            " or ",
            Option("host"),
            ".",
            kind="option",
        ) from None


def _http_server(config: Config, listener: socket.socket) -> Any:
    behind_proxy = {
        "trusted_proxy": config.proxy,
        "trusted_proxy_headers": "x-forwarded-proto",
        # waitress takes the end of ::ffff:192.0.2.1 for a port, so `attempts` reads that header.
        "clear_untrusted_proxy_headers": False,
    }
    server = create_server(
        get_wsgi_application(),
        sockets=[listener],
        threads=8,
        connection_limit=400,
        asyncore_use_poll=True,
        ident="mixtura",
        max_request_body_size=config.limits.upload_mb * MB + _FORM_BYTES,
        **(behind_proxy if config.public_url else {}),
    )
    server.channel_class = _Channel
    return server


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("mixtura").setLevel(logging.INFO)
    for chatty in ("django.request", "waitress.queue"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    # The page that refuses a host name says what to do; Django would log a traceback.
    logging.getLogger("django.security.DisallowedHost").disabled = True
