"""The service behind a proxy: a real nginx on loopback, configured as the docs say."""

import os
import re
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from web.harness import PASSWORD, Visitor, mixtura, two_groups, until

DOCS = Path(__file__).parents[2] / "docs" / "service.md"


def test_clients_in_ipv6_notation_have_a_limit_each(serve):
    server = serve("--public-url", "http://localhost")
    mixtura("users", "add", "ada", "--data-dir", server.folder, input=PASSWORD, check=True)

    def client(address):
        return Visitor(server.url, **{"X-Forwarded-For": address})

    for _ in range(5):
        client("::ffff:192.0.2.1").sign_in("ada", "wrong")
    assert "Too many" in client("192.0.2.1:4711").sign_in("ada").text
    assert "Too many" in client("198.51.100.7, 192.0.2.1").sign_in("ada").text
    assert "Your runs" in client("::ffff:198.51.100.7").sign_in("ada").text


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_https_behind_nginx(serve, tmp_path):
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs nginx")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = serve("--public-url", f"https://localhost:{port}")
    mixtura("users", "add", "ada", "--data-dir", server.folder, input=PASSWORD, check=True)
    request = "req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -days 2"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(
        ["openssl", *request.split(), *subject], cwd=tmp_path, check=True, capture_output=True
    )

    site = re.search(r"(?ms)^server \{.*?^\}", DOCS.read_text())[0]
    for theirs, ours in {
        "443": f"127.0.0.1:{port}",
        "clusters.example.org": "localhost",
        "/etc/ssl/clusters": str(tmp_path),
        ":8000": f":{server.port}",
    }.items():
        assert theirs in site
        site = site.replace(theirs, ours, 1 + (theirs == "/etc/ssl/clusters"))
    folders = "".join(
        f"{kind}_temp_path {tmp_path / kind};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path / 'pid'}; events {{}}"
        f"http {{ access_log off; {folders} {site} }}"
    )
    proxy = subprocess.Popen([nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"])
    try:
        until(lambda: answers(port), seconds=20)
        url, trust = (
            f"https://localhost:{port}",
            ssl.create_default_context(cafile=tmp_path / "fullchain.pem"),
        )
        visitor = Visitor(url, trust, Origin=url)
        home = visitor.sign_in("ada")
        assert home.url == f"{url}/" and "max-age" in home.headers["Strict-Transport-Security"]
        assert all(cookie.secure for cookie in visitor.cookies) and len(visitor.cookies) == 2
        assert "clusters.csv" in visitor.upload("t.csv", two_groups()).fit(clusters="2").results()
    finally:
        proxy.terminate()
        proxy.wait()
