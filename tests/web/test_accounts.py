"""Accounts, safe defaults, and life behind a proxy."""

import http.client
import socket
import stat
import subprocess
import sys
from urllib.parse import urlencode

import pytest
from web.harness import PASSWORD, Visitor, mixtura

from mixtura.errors import InputError
from mixtura.web.config import Config

OTHER_PASSWORD = "nine short egrets"
FORWARDED = {"Host": "clusters.test", "X-Forwarded-Proto": "https"}


@pytest.fixture(scope="module")
def proxied(serve):
    return serve("--public-url", "https://clusters.test")


def users(server, *arguments, password=PASSWORD):
    return mixtura("users", *arguments, "--data-dir", server.folder, input=password + "\n")


def test_guessing_is_limited_until_the_operator_resets_the_password(server):
    signed_in, guesser = server.user("bob"), Visitor(server.url)
    for attempt in range(5):
        # Without a proxy, what a client says of its own address counts for nothing.
        guesser.headers = {"X-Forwarded-For": f"192.0.2.{attempt}"}
        assert "correct username and password" in guesser.sign_in("bob", "guess").text
    assert "Too many attempts" in guesser.sign_in("bob").text

    assert users(server, "password", "bob", password=OTHER_PASSWORD).returncode == 0
    assert signed_in.get("/").path == "/sign-in"
    assert guesser.sign_in("bob", OTHER_PASSWORD).path == "/"


def test_a_user_changes_the_password_and_signs_out(server):
    user = server.user("cy")
    new = {"new_password1": OTHER_PASSWORD, "new_password2": OTHER_PASSWORD}
    page = user.get("/password").submit(old_password=PASSWORD, **new)
    assert "Your password is changed" in page.text
    page.submit("sign-out")
    assert user.get("/").path == "/sign-in"
    assert user.sign_in("cy", OTHER_PASSWORD).path == "/"


def test_the_operator_lists_and_removes_an_account_with_its_files(server):
    user = server.user("di")
    folder = server.folder / user.upload("t.csv", b"a\n1\n2\n").path.strip("/")
    assert ["di", "1", "0.0"] in map(str.split, users(server, "list").stdout.splitlines())
    assert folder.is_dir()
    assert users(server, "remove", "di", "--yes").returncode == 0
    assert not folder.exists() and user.get("/").path == "/sign-in"


def test_forged_forms_and_foreign_host_names_are_refused(ada):
    assert ada.post("/sign-out", next="/").status == 403
    token = urlencode({"csrfmiddlewaretoken": ada.token()}).encode()
    assert ada.get("/sign-out", token, Origin="http://elsewhere.test").status == 403
    refused = ada.get("/", Host="elsewhere.test")
    assert refused.status == 400 and "--allow-host" in refused.text
    assert "Nothing here" in ada.get("/static/..%2Fconfig.py").text
    assert ada.get("/").path == "/"


def test_each_installation_has_its_own_secret_for_its_owner_alone(server, proxied):
    keys = [each.folder / "secret.key" for each in (server, proxied)]
    assert keys[0].read_text() != keys[1].read_text()
    for path in (keys[0], server.folder, server.folder / "mixtura.sqlite3"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def sign_in_through_proxy(server, password, client):
    """The response, as the proxy receives it."""
    token = "t" * 32
    headers = FORWARDED | {
        "X-Forwarded-For": client,
        "Origin": "https://clusters.test",
        "Cookie": f"mixtura_csrf={token}",
        "Content-Type": "application/x-www-form-urlencoded",
    }
    form = urlencode({"username": "eve", "password": password, "csrfmiddlewaretoken": token})
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", "/sign-in", form, headers)
    with connection.getresponse() as response:
        connection.close()
        return response


def test_behind_a_proxy_the_operator_adds_users_and_cookies_need_https(proxied):
    visitor = Visitor(proxied.url, **FORWARDED)
    assert visitor.get("/sign-up").status == 403
    assert "Create an account" not in visitor.get("/").text
    weak = users(proxied, "add", "eve", password="password")
    assert weak.returncode == 2 and "too common" in weak.stderr
    assert users(proxied, "add", "eve").returncode == 0

    for _ in range(5):
        sign_in_through_proxy(proxied, "guess", "192.0.2.1")
    assert sign_in_through_proxy(proxied, PASSWORD, "192.0.2.1").status == 200
    owner = sign_in_through_proxy(proxied, PASSWORD, "192.0.2.2")
    assert owner.status == 302 and owner.headers["Strict-Transport-Security"]
    cookies = owner.headers.get_all("Set-Cookie")
    assert len(cookies) == 2 and all("Secure" in c and "HttpOnly" in c for c in cookies)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, True),
        ({"host": "::1"}, True),
        ({"host": "localhost"}, True),
        ({"signup": False}, False),
        ({"host": "0.0.0.0"}, False),
        ({"host": ""}, False),
        ({"host": "192.0.2.7"}, False),
        ({"allow_hosts": ("clusters.test",)}, False),
        ({"host": "0.0.0.0", "signup": True}, True),
    ],
)
def test_sign_up_is_open_only_to_this_machine_unless_the_operator_says(options, expected):
    assert Config(**options).signup_open is expected


def test_host_names_follow_from_the_address():
    assert set(Config().host_names()) == {"localhost", "127.0.0.1", "[::1]"}
    everywhere = Config(host="0.0.0.0").host_names()
    assert socket.gethostname() in everywhere and "*" not in everywhere
    assert Config(public_url="https://Clusters.test:443/").origin == "https://clusters.test"
    for url in ("clusters.test", "https://clusters.test/mixtura", "https://["):
        with pytest.raises(InputError, match="public_url takes"):
            Config(public_url=url)


def test_without_the_extra_serve_says_how_to_install_it(tmp_path):
    code = "import sys; sys.modules['django'] = None; from mixtura.cli import main; main()"
    command = [sys.executable, "-c", code, "serve"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 2 and 'pip install ".[web]"' in result.stderr
