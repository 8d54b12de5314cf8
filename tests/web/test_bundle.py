"""What is taken from a zip, and where it goes."""

import io
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from web.harness import zipped

from mixtura.errors import InputError
from mixtura.web.bundle import unpack


def opened(folder, content, name="in.zip"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "upload").write_bytes(content)
    return unpack(folder / "upload", name, 1)


def files_under(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("prefix", ["", "study/", "study\\", "../../", "..\\", "{root}/", "C:"])
def test_members_are_found_by_their_last_name_and_never_placed_by_it(tmp_path, prefix):
    members = {"Data.CSV": "d", "descriptor.csv": "e", "param.ini": "nbCluster = 3", "x.py": ""}
    members = {prefix.format(root=tmp_path) + name: text for name, text in members.items()}
    clutter = {"__MACOSX/._data.csv": "", "readme.txt": ""}
    bundle = opened(tmp_path / "a" / "b", zipped(members | clutter))
    assert (bundle.data.read_text(), bundle.descriptor.read_text()) == ("d", "e")
    assert bundle.clusters == 3
    assert files_under(tmp_path) == {"a/b/upload", "a/b/input/data.csv", "a/b/descriptor.csv"}


@given(st.text(max_size=255) | st.sampled_from(["..", "../upload", "-", "𝒜" * 255]))
def test_a_file_of_any_name_lands_in_the_input_folder(name):
    with tempfile.TemporaryDirectory() as folder:
        data = opened(Path(folder), b"a\n1\n", name).data
        assert data.parent == Path(folder, "input") and data.read_bytes() == b"a\n1\n"


@pytest.mark.parametrize(
    ("content", "count"),
    [
        (b"[Options]\r\nnbCluster=4 ; four\r\n", 4),
        ("NBCLUSTER = 12".encode("utf-16"), 12),
        ("nbCluster = 2".encode("utf-8-sig"), 2),
        (b"# nbCluster = 3\nnbIter = 50", None),
        (b"", None),
    ],
)
def test_param_ini_as_people_write_it(tmp_path, content, count):
    assert opened(tmp_path, zipped({"data.csv": "a", "param.ini": content})).clusters == count


@pytest.mark.parametrize(
    ("table", "other"),
    [
        ("s.csv", "README.txt"),
        ("s.txt", "LICENSE.txt"),
        ("s.txt", "Codebook.csv"),
        ("s.csv", "x.txt"),
    ],
)
def test_documentation_beside_a_table_is_passed_over(tmp_path, table, other):
    bundle = opened(tmp_path, zipped({other: "Hello", table: "a,b\n1,2\n"}))
    assert bundle.data.read_text() == "a,b\n1,2\n" and table in bundle.notices[0].worded()


def damaged_zstandard():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("data.csv", "a")
    return content.getvalue().replace(b"\x28\xb5\x2f\xfd", bytes(4))


def with_password(content):
    flags = content.index(b"PK\x01\x02") + 8
    return content[:flags] + b"\x01" + content[flags + 1 :]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({}), "holds no table"),
        (zipped({"descriptor.csv": "a"}), "holds no table"),
        (zipped({"a.csv": "a", "b.csv": "b"}), 'holds "a.csv" and "b.csv"'),
        (zipped({"data.csv": "a"})[:-10], "is damaged"),
        (damaged_zstandard(), "is damaged"),
        (with_password(zipped({"data.csv": "a"})), "has a password"),
        (zipped({"[Content_Types].xml": "0" * 1_000_001}), "limit of 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_zip_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, content)
