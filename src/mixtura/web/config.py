"""What the operator chooses, and what follows from it. Nothing here needs Django."""

import ipaddress
import socket
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

lazy import psutil

from mixtura.errors import InputError
from mixtura.findings import Option

MB = 10**6
DEFAULT_DATA_DIR = Path("mixtura-data")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


@dataclass(frozen=True)
class Limits:
    """docs/service.md states the same figures."""

    upload_mb: int = 100
    unpacked_mb: int = 500
    #: Of one account's uploads and results together.
    storage_mb: int = 5000
    memory_mb: int = 4000
    seconds: int = 3600
    #: Runs that are waiting or at work, in all and for one account.
    queue: int = 50
    queue_each: int = 5

    @property
    def reading_seconds(self) -> int:
        return min(self.seconds, 300)

    @property
    def upload_complaint(self) -> str:
        return (
            f"The file is larger than the limit of {self.upload_mb:,} MB. "
            "Zip it, or keep only the columns that matter."
        )


@dataclass(frozen=True)
class Config:
    data_dir: Path = DEFAULT_DATA_DIR
    host: str = "127.0.0.1"
    port: int = 8000
    allow_hosts: tuple[str, ...] = ()
    #: The address that users type, when a proxy stands in front.
    public_url: str | None = None
    proxy: str = "127.0.0.1"
    #: None leaves it to `signup_open`.
    signup: bool | None = None
    workers: int = 1
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if self.public_url is not None and not _is_site(self.public_url):
            raise InputError(
                Option("public_url"),
                " takes an address with no path, such as "
                f'https://clusters.example.org, not "{self.public_url}".',
                kind="option",
            )

    @property
    def private(self) -> bool:
        """Whether only this machine is meant to reach the service."""
        address = _address(self.host)
        loopback = address.is_loopback if address else self.host.lower() == "localhost"
        return loopback and not self.public_url and not self.allow_hosts

    @property
    def signup_open(self) -> bool:
        return self.private if self.signup is None else self.signup

    @property
    def origin(self) -> str | None:
        """The public address as browsers send it in an Origin header."""
        if self.public_url is None:
            return None
        usual_port = ":443" if self.https else ":80"
        return self.public_url.lower().rstrip("/").removesuffix(usual_port)

    @property
    def https(self) -> bool:
        return urlsplit(self.public_url or "").scheme == "https"

    def host_names(self) -> list[str]:
        """The names under which the service answers."""
        names = [self.host, *self.allow_hosts, urlsplit(self.public_url or "").hostname]
        address = _address(self.host)
        if address and address.is_unspecified:
            names += _machine_names()
        return [*_LOOPBACK_NAMES, *(bracketed(name) for name in names if name)]


def bracketed(host: str) -> str:
    """A host as it is written in a URL."""
    return f"[{host}]" if isinstance(_address(host), ipaddress.IPv6Address) else host


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_site(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    rest = parts.path.strip("/") or parts.query or parts.fragment or parts.username
    return parts.scheme in ("http", "https") and bool(parts.hostname) and not rest


def _machine_names() -> list[str]:
    addresses = (
        entry.address.partition("%")[0]
        for interface in psutil.net_if_addrs().values()
        for entry in interface
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    )
    return [socket.gethostname(), *addresses]
