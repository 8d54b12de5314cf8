"""Turning an upload into input files. A name inside a zip picks a member and is never a path."""

import re
import shutil
import zipfile
from compression import lzma, zlib, zstd
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table.delimited import as_utf8
from mixtura.table.spelling import listed, quoted
from mixtura.web.config import MB

_TABLES = (
    *(".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".json"),
    *(".sav", ".zsav", ".dta", ".sas7bdat", ".xpt"),
)
# Workbooks are zips too.
_WORKBOOK_MARKS = {"[Content_Types].xml", "mimetype"}
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    EOFError,
    UnicodeDecodeError,
)
_DOCUMENTATION = re.compile(
    r"read.?me|licen[cs]e|copying|citation|change.?log|code.?book|dictionary|metadata|\bnotes?\b"
)
_LONGEST_PARAMETERS = 65_536


@dataclass(frozen=True)
class Bundle:
    data: Path
    descriptor: Path | None = None
    #: nbCluster in param.ini.
    clusters: int | None = None
    notices: tuple[Finding, ...] = ()


def unpack(upload: Path, name: str, limit_mb: int) -> Bundle:
    """Put the inputs beside `upload`, which the user knows as `name`."""
    # Programs look for settings in their working folder, so no file there has a user's name.
    inputs = upload.parent / "input"
    inputs.mkdir()
    with upload.open("rb") as file:
        zipped = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    try:
        if zipped:
            with zipfile.ZipFile(upload) as archive:
                _check_size(archive, name, limit_mb)
                if _WORKBOOK_MARKS.isdisjoint(archive.namelist()):
                    return _extract(archive, name, inputs)
    except _DAMAGE:
        raise InputError(f"{name} is damaged. Save or pack it again.") from None
    except RuntimeError:
        raise InputError(
            f"{name} has a password, or is packed in an unusual way. Make a plain zip."
        ) from None
    return Bundle(upload.rename(inputs / _file_name(name)))


def _file_name(name: str) -> str:
    """A name like `name` that any file system allows. Messages and the report show it."""
    return re.sub(r"[^\w .,()+-]", "_", name)[-60:].strip(". ") or "table"


def _check_size(archive: zipfile.ZipFile, name: str, limit_mb: int) -> None:
    """Check the declared sizes. That is enough, since zipfile never reads beyond them."""
    if sum(member.file_size for member in archive.infolist()) > limit_mb * MB:
        raise InputError(
            f"{name} unpacks to more than the limit of {limit_mb:,} MB. "
            "Keep only the rows and columns that matter."
        )


def _leaf(member: zipfile.ZipInfo) -> PureWindowsPath:
    """A member's file name in lower case. Some programs separate folders by backslashes."""
    return PureWindowsPath(PureWindowsPath(member.filename).name.lower())


def _extract(archive: zipfile.ZipFile, name: str, inputs: Path) -> Bundle:
    members = [m for m in archive.infolist() if not (m.is_dir() or _leaf(m).name.startswith("."))]
    tables = [member for member in members if _leaf(member).suffix in _TABLES]
    descriptors = [member for member in tables if _leaf(member).stem == "descriptor"]
    named_data = [member for member in tables if _leaf(member).stem == "data"]
    parameters = [member for member in members if _leaf(member).name == "param.ini"]
    data = named_data or _without_documents([m for m in tables if m not in descriptors])
    if not data:
        raise InputError(
            f"{name} holds no table. Zip data.csv, with descriptor.csv if you have one."
        )
    for rivals in (data, descriptors, parameters):
        if len(rivals) > 1:
            raise InputError(
                f"{name} holds {listed(quoted(member.filename) for member in rivals)}. Zip one "
                "data.csv, with at most one descriptor.csv and one param.ini."
            )

    def save(member: zipfile.ZipInfo, folder: Path, stem: str) -> Path:
        path = folder / (stem + _leaf(member).suffix)
        with archive.open(member) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
        return path

    table = save(data[0], inputs, "data")
    descriptor = save(descriptors[0], inputs.parent, "descriptor") if descriptors else None
    notices: tuple[Finding, ...] = ()
    if not named_data and len(tables) > 1 + len(descriptors):
        text = f"Read {quoted(data[0].filename)}, and took the zip's other files for its notes."
        notices = (Finding.of("zip_member", text),)
    try:
        count = _cluster_count(archive, parameters[0]) if parameters else None
    except InputError as error:
        # The page has a field for all that the file could say.
        return Bundle(table, descriptor, None, (*notices, error.finding))
    return Bundle(table, descriptor, count, notices)


def _without_documents(members: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    """Pass over what is named like documentation, and a .txt that is smaller than a table."""
    members = [m for m in members if not _DOCUMENTATION.search(_leaf(m).stem)] or members
    largest = max((m.file_size for m in members if _leaf(m).suffix != ".txt"), default=0)
    return [m for m in members if _leaf(m).suffix != ".txt" or m.file_size >= largest]


def _cluster_count(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int | None:
    with archive.open(member) as file:
        content = file.read(_LONGEST_PARAMETERS)
    text = as_utf8(content, None, "param.ini")[0].decode() if content else ""
    setting = re.search(r"(?im)^[ \t]*nbCluster[ \t]*[=:]([^;#\r\n]*)", text)
    if setting is None:
        return None
    value = setting[1].strip(" \t\"'")
    if not re.fullmatch(r"0*[1-9][0-9]{0,3}", value):
        raise InputError(
            f"param.ini: nbCluster is {quoted(value)}, which is no whole number. Fill in ",
            Option("n_clusters"),
            " yourself.",
        )
    return int(value)
