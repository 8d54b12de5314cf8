"""A real server on a free port, and a visitor who uses it as a browser without scripts would."""

import io
import json
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
import zipfile
from dataclasses import dataclass
from html.parser import HTMLParser
from http.cookiejar import CookieJar
from urllib.parse import urljoin, urlsplit

import numpy as np
import psutil

PASSWORD = "seven tall herons"
MIXTURA = (sys.executable, "-m", "mixtura")
#: Enough for the first fit on a machine, which compiles the kernels.
PATIENCE = 600


def mixtura(*arguments, **options):
    command = [*MIXTURA, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


def until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return value


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def two_groups(header="a,b", rows=60):
    """CSV in which the first third of the rows lies far from the rest."""
    values = np.random.default_rng(0).normal(20, 1, (rows, header.count(",") + 1))
    values[: rows // 3] += 12
    return "\n".join([header, *(",".join(f"{x:.2f}" for x in row) for row in values)]).encode()


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _command(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


class Server:
    def __init__(self, folder, *options):
        self.folder, self.options, self.port = folder, options, 0
        self.log = folder.with_suffix(".log")
        self.start()

    def start(self):
        command = [*MIXTURA, "serve", "--port", self.port, "--data-dir", self.folder, *self.options]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, stderr=log, text=True
            )
        greeting = self.process.stdout.readline()
        assert greeting.startswith("Serving at http://127.0.0.1:"), self.log.read_text()
        self.url = greeting.split()[-1]
        self.port = urlsplit(self.url).port

    def stop(self, kill=False):
        self.process.kill() if kill else self.process.terminate()
        self.process.communicate(timeout=30)
        return self.process.returncode

    def jobs(self):
        """Those that have begun. Until then a child shares the server's socket."""
        children = psutil.Process(self.process.pid).children()
        return [each for each in children if "mixtura.web.child" in _command(each)]

    def user(self, name):
        visitor = Visitor(self.url)
        page = visitor.get("/sign-up").submit(username=name, password1=PASSWORD, password2=PASSWORD)
        assert page.path == "/", page.text
        return visitor


class _Markup(HTMLParser):
    """A page's words and tags, and what each form would send if left alone."""

    def __init__(self, html):
        super().__init__()
        self.words, self.tags, self.forms, self.labels = [], [], [], {}
        self._select = self._label = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.append(tag)
        if tag == "form":
            self.forms.append((given.get("action", ""), {}))
        elif tag == "label":
            self._label = given["for"]
        elif tag in ("input", "select") and given.get("type") != "file":
            self._select = given["name"]
            self.forms[-1][1][given["name"]] = given.get("value", "")
        elif tag == "option" and "selected" in given:
            self.forms[-1][1][self._select] = given["value"]

    def form(self, action):
        """The last form whose action ends so: that, and its fields."""
        return [form for form in self.forms if form[0].endswith(action)][-1]

    def handle_data(self, data):
        self.words.append(data)
        if self._label:
            self.labels[data], self._label = self._label, None


@dataclass
class Page:
    visitor: Visitor
    url: str
    status: int
    headers: object
    content: bytes

    @property
    def path(self):
        return urlsplit(self.url).path

    @property
    def markup(self):
        return _Markup(self.content.decode())

    @property
    def text(self):
        return " ".join("".join(self.markup.words).split())

    def submit(self, action="", /, columns=(), **changes):
        """Send the last form whose action ends so. `columns` sets each named column's use."""
        markup = self.markup
        target, fields = markup.form(action)
        uses = {markup.labels[name]: use for name, use in dict(columns).items()}
        return self.visitor.post(urljoin(self.url, target), **fields | uses | changes)

    def settled(self):
        """A run's page, once it is no longer waiting or at work."""
        until(lambda: not self.state()["active"])
        return self.visitor.get(self.url)

    def state(self):
        return json.loads(self.open("status").content)

    def open(self, part):
        return self.visitor.get(self.path + part)

    def fit(self, **choices):
        """Start a run that was just uploaded, without waiting for its end."""
        return self.settled().submit("choose", **choices)

    def results(self):
        download = self.settled().open("download")
        assert download.status == 200, self.settled().text
        return unzipped(download.content)


class Visitor:
    def __init__(self, url, trust=None, **headers):
        self.url, self.headers, self.cookies = url, headers, CookieJar()
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=trust),
            urllib.request.HTTPCookieProcessor(self.cookies),
        )

    def get(self, path, body=None, **headers):
        request = urllib.request.Request(urljoin(self.url, path), body, self.headers | headers)
        try:
            response = self._opener.open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Page(self, response.url, response.status, response.headers, response.read())

    def post(self, path, **fields):
        """A field that is a (name, bytes) pair is a file."""
        body = b""
        for field, value in fields.items():
            name, content = value if isinstance(value, tuple) else (None, str(value).encode())
            about = f'name="{field}"' + (f'; filename="{name}"' if name else "")
            body += f"--PART\r\nContent-Disposition: form-data; {about}\r\n\r\n".encode()
            body += content + b"\r\n"
        kind = {"Content-Type": "multipart/form-data; boundary=PART"}
        return self.get(path, body + b"--PART--\r\n", **kind)

    def token(self):
        return re.search(rb'csrfmiddlewaretoken" value="(\w+)', self.get("/").content)[1].decode()

    def sign_in(self, name, password=PASSWORD):
        return self.get("/sign-in").submit(username=name, password=password)

    def upload(self, name, content):
        return self.get("/").submit(file=(name, content))

    def start_endless_run(self):
        """A search far longer than any test."""
        return self.upload("long.csv", two_groups("a,b,c,d,e,f", 6000)).fit(clusters="1-900")
