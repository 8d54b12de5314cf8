import csv
import datetime
import io
import json
import re
import zipfile
from compression import bz2, gzip, lzma, zstd
from dataclasses import replace

import polars as pl
import pytest
import xlsxwriter

from mixtura.errors import InputError
from mixtura.table import limits, read_descriptor, read_table


@pytest.fixture(scope="module")
def clean(penguins):
    return penguins.read_text()


@pytest.fixture(scope="module")
def expected(clean):
    """The penguins as the standard library reads them."""
    names, *rows = csv.reader(io.StringIO(clean))

    def cell(text):
        return None if text == "NA" else float(text) if text[0].isdigit() else text

    return {name: [cell(row[j]) for row in rows] for j, name in enumerate(names)}


def german(text):
    grouped = re.sub(r",(\d)(\d{3}),", r",\1'\2,", text)
    return grouped.replace(",", ";").replace(".", ",").replace("'", ".")


def below_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


def in_the_middle(text, line):
    return text.replace("\nGentoo", f"\n{line}\nGentoo", 1)


def all_quoted(text):
    return re.sub(r"[^,\n]+", r'"\g<0>"', text)


FORMS = {
    "clean": lambda t: t,
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", "|"),
    "spaces": lambda t: t.replace(",", "  "),
    "german": german,
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "double spaced": lambda t: t.replace("\n", "\n\n"),
    "bom": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.replace(",", "\t").encode("utf-16"),
    "gzip": lambda t: gzip.compress(t.encode()),
    "bzip2": lambda t: bz2.compress(t.encode()),
    "xz": lambda t: lzma.compress(t.encode()),
    "zstd": lambda t: zstd.compress(t.encode()),
    "zstd in two frames": lambda t: zstd.compress(t[:9].encode()) + zstd.compress(t[9:].encode()),
    "quoted": all_quoted,
    "quoted and spaced": lambda t: all_quoted(t).replace(",", " , "),
    "sep line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "title": lambda t: "Penguins, by island\n\n" + t,
    "padded title": lambda t: "Penguins,,,,,,,\n,,,,,,,\n" + t,
    "export details": lambda t: "Rows,344\nExported,2024-05-01\n" + t,
    "comments": lambda t: "# made by hand\n" + in_the_middle(t, "# second season"),
    "group names": lambda t: ",,bill,bill,body,body,,\n" + t,
    "units": lambda t: below_header(t, ",,mm,mm,mm,g,,"),
    "joined files": lambda t: in_the_middle(t, t.partition("\n")[0]),
    "padding": lambda t: t + ",,,,,,,\n" * 3 + "\n",
    "totals": lambda t: t + "Total,,15021.3,5865.7,68713,1437000,,\n",
    "notes": lambda t: t + "\nSource: Palmer Station,,,,,,,\nMeasured in summer\n",
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "trailing separator in rows": lambda t: t.replace("\n", ",\n").replace(",\n", "\n", 1),
    "stray spaces and case": lambda t: t.replace(",male,", ", MALE ,", 9),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_clean_table(read, contents, clean, expected, form):
    assert contents(read(FORMS[form](clean))) == expected


def test_no_header(read, contents, clean, expected):
    table = read(clean.partition("\n")[2])
    assert not table.named
    assert table.names[:2] == ("x0", "x1")
    assert list(contents(table).values()) == list(expected.values())
    assert "read_table(header=True)" in table.notices()[0]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("a,b\nx,y\n", ("a", "b"), 1),
        ("a,b\nNA,?\n", ("a", "b"), 1),
        ("x,y\nx,z\nw,y\n", ("x0", "x1"), 3),
        ("?,?,?\n1,2,3\n4,5,6\n", ("x0", "x1", "x2"), 3),
        (",2,\n1,2,3\n4,5,6\n", ("x0", "x1", "x2"), 3),
        ("1,2,3\n4,5,6\n7,8,9\n", ("x0", "x1", "x2"), 3),
        ("1,5;2,5\n3,5;4,5\n", ("x0", "x1"), 2),
        ("0,1,2\n0.5,1.5,2.5\n1.1,0.2,3\n", ("0", "1", "2"), 2),
        (",0,1\n0,1.5,2.5\n1,0.2,3\n", ("column_1", "0", "1"), 2),
        ("land,2019,2020\n" + "a,1,2\nb,3,4\n" * 3, ("land", "2019", "2020"), 6),
        ("land,2024-01,2024-02\na,1,2\nb,3,4\n", ("land", "2024-01", "2024-02"), 2),
        ("1st,2nd\n1,2\n3,4\n", ("1st", "2nd"), 2),
        ("name,age\nbob,abc\nann,3\neve,4\njo,5\n", ("name", "age"), 4),
        ("a,b\ntbd,tbd\n1,2\ntbd,3\n4,5\n6,7\n", ("a", "b"), 5),
        ("Birds\nsex,collar,tail\nm,a,b\nf,a,c\n", ("sex", "collar", "tail"), 2),
        ('"","x"\n"1",2.5\n"2",3.5\n', ("column_1", "x"), 2),
        ('"x" "y"\n"1" 2.5 1\n"2" 3.5 2\n', ("column_1", "x", "y"), 2),
        ('"x","y"\n"1",2.5,1\n"2",3.5,2\n', ("column_1", "x", "y"), 2),
        ("a,a,,a_2\n1,2,3,4\n", ("a", "a_3", "column_3", "a_2"), 1),
        ("x\n1,5\n2,5\n3\n", ("x",), 3),
        ("city\nNew York\nSan Jose\n", ("city",), 2),
        ("film,year\nAlien,1979\nTotal Recall,1990\n", ("film", "year"), 2),
        ("grade,n\nAverage,1\nGood,2\nAverage,3\n", ("grade", "n"), 3),
        ("id,a,b\np1,1,2\np2,3,4\np3,,\n", ("id", "a", "b"), 3),
        ("^a$,*\n1,2\n", ("^a$", "*"), 1),
    ],
)
def test_header_and_rows_are_found(read, text, names, n_rows):
    table = read(text)
    assert (table.names, table.n_rows) == (names, n_rows)
    assert table.original().shape == table.native().shape == (n_rows, len(names))


def test_header_can_be_stated(read):
    assert read("5,3\n1,2\n", header=True).names == ("5", "3")
    assert read("a,b\nx,y\nz,w\n", header=False).n_rows == 3


def test_bare_separators_are_a_row(read, contents):
    table = read("a,b\n,\n1,NA\n,\n\n3,4\n,\n")
    assert contents(table) == {"a": [None, 1, None, 3, None], "b": [None, None, None, 4, None]}
    assert table.lines.tolist() == [2, 3, 4, 6, 7] and "lines 2, 4 and 7" in table.notices()[0]


def test_blank_lines_in_one_column(read, contents):
    assert contents(read("a\n1\n\n2\n3\n\n")) == {"a": [1, None, 2, 3]}
    assert contents(read("a\n\n1\n\n2\n\n3\n")) == {"a": [1, 2, 3]}


def test_unquoted_sets_and_stray_quotes(read):
    table = read('a,b,c\n{x,y},1,5" nail\nx,[1,2],6" nail\n')
    assert table.original().rows() == [("{x,y}", "1", '5" nail'), ("x", "[1,2]", '6" nail')]


def test_lines_are_those_of_the_file(read):
    table = read('Title\n\na,b\n"two\nlines",1\n\nx,2\ny,3\nz,4.1.\n')
    assert table.where(1, "b") == 'data.csv, line 7, column "b"'
    assert table.take(slice(2, None)).where(0) == "data.csv, line 8"
    with pytest.raises(InputError, match=r'line 9, column "b": "4\.1\." is not a number'):
        table.numbers("b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n,,\n", "is empty"),
        ("a,b\n", "header but no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells where the header has 2"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells where the header has 3"),
        ("a,b,c\n1,2\n3,4,5\n6,7,8\n", "line 2 has 2 cells"),
        ('a,b\n1,2\n"x,3\n4,5\n', "line 3: a quotation mark is never closed"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is a picture, not a table"),
        (b"%PDF-1.7\n" + bytes(range(256)), "is a PDF, not a table"),
        (bytes(range(256)) * 2, "is not readable text"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "damaged gzip"),
        (bz2.compress(b"a,b\n1,2\n")[:-6], "damaged bzip2"),
        (lzma.compress(b"a,b\n1,2\n")[:-6] + bytes(6), "damaged xz"),
        (zstd.compress(b"a,b\n1,2\n")[:4] + b"\xff" * 20, "damaged Zstandard"),
        (b"PAR1\0\0\0", "damaged Parquet"),
        (b"PK\x03\x04\0\0", "not a workbook"),
        ('{"a": [1, 2], "b": [1]}', 'column "b" has 1 cells'),
        ('{"a": [1, 2', "not valid JSON"),
        ('{"a": 1}', "is not a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_bad_files_are_refused(read, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read(content)


@pytest.mark.parametrize("option", ["separator", "decimal", "dates", "encoding", "sheet"])
def test_bad_options_are_named(read, option):
    with pytest.raises(InputError, match=rf"read_table\({option}="):
        read("a,b\n1,2\n", **{option: "nonsense"})


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "nothing.csv")
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path)


def test_legacy_encoding_is_guessed_and_said(read, clean):
    text = clean.replace("Adelie", "Adélie")
    table = read(text.encode("cp1252"))
    assert table.categories("species").levels[0] == "Adélie"
    assert "read_table(encoding=...)" in table.notices([])[0]
    assert read(text.encode("cp850"), encoding="cp850").text(0, "species") == "Adélie"


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,2\n")))
    assert read_table("-").where(0) == "standard input, line 2"


def test_parquet_and_json(read, contents, expected):
    file = io.BytesIO()
    pl.DataFrame(expected).write_parquet(file)
    assert contents(read(file.getvalue())) == expected
    as_text = {n: ["?" if c is None else str(c) for c in cells] for n, cells in expected.items()}
    assert contents(read(json.dumps(as_text))) == expected
    assert contents(read(pl.DataFrame(expected).write_json())) == expected


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 1, row)
    return file.getvalue()


def test_workbook(read, contents):
    day = datetime.date(1970, 2, 1)
    rows = [
        ["Title"],
        [],
        ["x", "code", "day"],
        [1.234567891234e-9, "007", day],
        ["NA", "012", day],
    ]
    content = workbook(notes=[["About"], ["this"]], data=rows)
    table = read(content)
    assert contents(table) == {
        "x": [1.234567891234e-9, None],
        "code": ["007", "012"],
        "day": [31, 31],
    }
    assert table.where(1) == "data.csv, row 5"
    assert '"data"' in table.notices()[0]
    assert read(content, sheet="NOTES").names == read(content, sheet=1).names == ("About",)
    with pytest.raises(InputError, match='"notes" and "data"'):
        read(content, sheet="other")


def test_true_numbers_in_a_workbook_ignore_a_stored_decimal_comma(read, contents):
    rules = {"x": {"kind": "number", "decimal": ","}}
    assert contents(read(workbook(s=[["x"], [1.234]]), rules=rules)) == {"x": [1.234]}


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="20,001 columns"):
        read(",".join(["1"] * (limits.COLUMNS.most + 1)))
    for cell in ("x" * limits.CELL_LENGTH.most + "x", '"\n' + "x" * limits.CELL_LENGTH.most + '"'):
        with pytest.raises(InputError, match=r"line 3.*longer than the limit"):
            read(f"a,b\n1,y\n2,{cell}\n3,z\n")
    with pytest.raises(InputError, match="sheet that spans"):
        read(workbook(s=[["a"], *[[]] * 100_000, [None] * 1000 + [1]]))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", replace(limits.UNPACKED_BYTES, most=1000))
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("xl/sharedStrings.xml", " " * 2000)
    packed = [codec.compress(b"1\n" * 1000) for codec in (gzip, bz2, lzma, zstd)]
    for content in (*packed, archive.getvalue()):
        with pytest.raises(InputError, match="unpacks to more"):
            read(content)


@pytest.mark.parametrize(
    "text",
    [
        "a;b\nGaussian_sjk;Func_CS\n;nSub: 2, nCoeff: 2\n",
        '\ufeff"a", b\r\nGaussian_sjk,Func_CS\r\n,"nSub: 2, nCoeff: 2"\r\n\r\n',
        '{"a": "Gaussian_sjk", "b": {"type": "Func_CS", "paramStr": "nSub: 2, nCoeff: 2"}}',
        '[{"id": "a", "model": "Gaussian_sjk"},'
        ' {"id": "b", "model": "Func_CS", "paramStr": "nSub: 2, nCoeff: 2"}]',
    ],
)
def test_descriptor(tmp_path, text):
    (tmp_path / "d").write_bytes(text.encode())
    descriptor = read_descriptor(tmp_path / "d")
    assert descriptor.models == {"a": "Gaussian_sjk", "b": "Func_CS"}
    assert descriptor.settings == {"b": "nSub: 2, nCoeff: 2"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n", "not a descriptor"),
        ("a;b\nGaussian\n", '"b" has no model'),
        ("a;a\nGaussian;Poisson\n", "twice"),
        ('{"a": [1, 2]}', "not a descriptor"),
    ],
)
def test_bad_descriptor(tmp_path, text, message):
    (tmp_path / "d").write_text(text)
    with pytest.raises(InputError, match=message):
        read_descriptor(tmp_path / "d")
