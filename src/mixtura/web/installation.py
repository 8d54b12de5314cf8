"""An installation is one data folder: its secret key, its database and Django's settings."""

import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.loader import MigrationLoader

from mixtura.errors import InputError
from mixtura.findings import Option
from mixtura.web.config import Config

DATABASE = "mixtura.sqlite3"
# It is emptied at each start, so its name must not be one that a folder could already hold.
_SCRATCH = "mixtura-scratch"
_VALIDATORS = ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")


def create(folder: Path) -> None:
    """Make the data folder. From here on, what this process writes is for its owner alone."""
    os.umask(0o077)
    for part in ("runs", _SCRATCH):
        (folder / part).mkdir(parents=True, exist_ok=True)


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Keep a second server out. The system releases SQLite's lock however this process ends."""
    with closing(sqlite3.connect(folder / "server.lock", timeout=0)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise InputError(
                f"Another server is using {folder}. Stop it, or choose another ",
                Option("data_dir"),
                ".",
                kind="option",
            ) from None
        yield


def load(config: Config) -> None:
    """Set Django up, once a process, and bring the database up to date."""
    settings.configure(**_application(config), **_security(config))
    django.setup()
    path = config.data_dir / DATABASE
    try:
        history = MigrationLoader(connection)
    except DatabaseError as error:
        raise InputError(f"{path} cannot be opened: {error}. Restore it from a backup.") from None
    known = history.disk_migrations
    if any(step[0] == "mixtura" and step not in known for step in history.applied_migrations):
        raise InputError(f"{path} was written by a later release. Upgrade mixtura to open it.")
    call_command("migrate", verbosity=0)


def _secret_key(folder: Path) -> str:
    path = folder / "secret.key"
    key = path.read_text().strip() if path.exists() else ""
    if not key:
        key = secrets.token_urlsafe(50)
        path.write_text(key)
    return key


def _application(config: Config) -> dict[str, Any]:
    folder = config.data_dir.absolute()
    database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": folder / DATABASE,
        # Readers never wait, and a transaction holds the write lock from its first check on.
        "OPTIONS": {
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
    }
    processors = [
        "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages",
        "mixtura.web.pages.common_context",
    ]
    return {
        "MIXTURA": config,
        "DATA_DIR": folder,
        "DATABASES": {"default": database},
        "SCRATCH_DIR": folder / _SCRATCH,
        "FILE_UPLOAD_TEMP_DIR": folder / _SCRATCH,
        "INSTALLED_APPS": [
            "mixtura.web",
            *(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions", "messages")),
        ],
        "ROOT_URLCONF": "mixtura.web.urls",
        "TEMPLATES": [
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": processors},
            }
        ],
        "MESSAGE_STORAGE": "django.contrib.messages.storage.session.SessionStorage",
        "LOGIN_URL": "sign-in",
        "LOGIN_REDIRECT_URL": "runs",
        "LOGOUT_REDIRECT_URL": "sign-in",
        "LOGGING_CONFIG": None,
        "TIME_ZONE": "UTC",
        "USE_I18N": False,
    }


def _security(config: Config) -> dict[str, Any]:
    return {
        "DEBUG": False,
        "SECRET_KEY": _secret_key(config.data_dir),
        "ALLOWED_HOSTS": config.host_names(),
        "CSRF_TRUSTED_ORIGINS": [config.origin] if config.origin else [],
        "MIDDLEWARE": [
            "django.middleware.security.SecurityMiddleware",
            "mixtura.web.pages.strict_headers",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.common.CommonMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.auth.middleware.LoginRequiredMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
            "django.middleware.clickjacking.XFrameOptionsMiddleware",
        ],
        "AUTH_PASSWORD_VALIDATORS": [
            {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
            for name in _VALIDATORS
        ],
        # Cookies ignore the port, so the usual names would clash with other local services.
        "SESSION_COOKIE_NAME": "mixtura_session",
        "CSRF_COOKIE_NAME": "mixtura_csrf",
        "CSRF_COOKIE_HTTPONLY": True,
        "CSRF_FAILURE_VIEW": "mixtura.web.pages.stale_form",
        "SESSION_COOKIE_SECURE": config.https,
        "CSRF_COOKIE_SECURE": config.https,
        "SECURE_HSTS_SECONDS": 180 * 86_400 if config.https else 0,
        "DATA_UPLOAD_MAX_NUMBER_FILES": 1,
    }
