"""The database opens in every later release."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from web.harness import Visitor, mixtura, two_groups

#: Written by release 0.1, with one account and one waiting run. Never regenerate it.
FIRST_RELEASE = Path(__file__).with_name("release_0_1.sql")
RUN = "runs/00000000-0000-4000-8000-000000000001/"


def restore(folder, then=""):
    (folder / RUN).mkdir(parents=True)
    (folder / RUN / "upload").write_bytes(two_groups("a,b,c"))
    with closing(sqlite3.connect(folder / "mixtura.sqlite3")) as database:
        database.executescript(FIRST_RELEASE.read_text() + then)
    return folder


def test_the_migrations_describe_the_models(tmp_path):
    code = """
from pathlib import Path
from django.core.management import call_command
from mixtura.web import installation
from mixtura.web.config import Config
installation.create(Path())
installation.load(Config(Path()))
call_command("makemigrations", "mixtura", check=True, dry_run=True)
"""
    check = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert check.returncode == 0, check.stdout + check.stderr


def test_a_database_of_the_first_release_opens_with_its_account_and_choices(serve, tmp_path):
    user = Visitor(serve(folder=restore(tmp_path / "data")).url)
    assert "old.csv" in user.sign_in("ada").text
    page = user.get(RUN).submit("cancel").submit("choose").settled().markup
    fields = page.form("choose")[1]
    assert (fields["clusters"], fields["header"], fields[page.labels["c"]]) == (
        "2",
        "yes",
        "ignore",
    )


def test_a_later_or_damaged_database_is_refused_untouched(tmp_path):
    future = "INSERT INTO django_migrations VALUES (999, 'mixtura', '9999_later', '2099-01-01');"
    folder = restore(tmp_path / "data", future)
    assert "written by a later release" in mixtura("users", "list", "--data-dir", folder).stderr
    (folder / "mixtura.sqlite3").write_bytes(b"damaged" * 100)
    assert "Restore it from a backup" in mixtura("users", "list", "--data-dir", folder).stderr
    assert (folder / "mixtura.sqlite3").read_bytes() == b"damaged" * 100
