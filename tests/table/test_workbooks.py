import datetime
import io
import zipfile

import pytest
import xlsxwriter
import xlwt
from odf import opendocument, table, text

from mixtura.errors import InputError


def xlsx(fill, **options):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, options) as book:
        fill(book)
    return file.getvalue()


def rewritten(content, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


@pytest.mark.parametrize("hours", [[25, 0.5, 24, 48, 1500], [25]])
@pytest.mark.parametrize("form", ["h:mm:ss", "hh:mm", "[h]:mm"])
def test_times_of_a_day_or_more(read, contents, hours, form):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write(0, 0, "took")
        sheet.write_column(1, 0, [h / 24 for h in hours], book.add_format({"num_format": form}))

    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("s")
    for row, cell in enumerate(["took", *(h / 24 for h in hours)]):
        sheet.write(row, 0, cell, xlwt.easyxf(num_format_str=form))
    book.save(file)
    for content in (xlsx(fill), xlsx(fill, date_1904=True), file.getvalue()):
        assert contents(read(content)) == {"took": hours}


def test_long_times_in_opendocument(read, contents):
    document, grid = opendocument.OpenDocumentSpreadsheet(), table.Table(name="s")
    for time in ("PT25H00M00S", "PT08H30M00S"):
        grid.addElement(row := table.TableRow())
        row.addElement(cell := table.TableCell(valuetype="time", timevalue=time))
        cell.addElement(text.P(text=time))
    document.spreadsheet.addElement(grid)
    document.save(file := io.BytesIO())
    assert contents(read(file.getvalue(), header=False)) == {"x0": [25, 8.5]}


def test_old_dates_stay_dates(read, contents):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["at"])
        sheet.write_column(1, 0, [datetime.datetime(1900, 6, day, 12) for day in (1, 2)])

    noon = (datetime.date(1900, 6, 1) - datetime.date(1970, 1, 1)).days + 0.5
    content = xlsx(fill, default_date_format="yyyy-mm-dd hh:mm")
    assert contents(read(content)) == {"at": [noon, noon + 1]}


def test_cells_with_only_a_style_do_not_count(read):
    def fill(book):
        sheet, colour = book.add_worksheet(), book.add_format({"bg_color": "yellow"})
        sheet.write_row(0, 0, ["x"] + [None] * 16_383, colour)
        sheet.write_column(1, 0, range(4000))

    content = xlsx(fill)
    for saved in (content, rewritten(content, b's="1"/>', b's="1"></c>')):
        assert read(saved).original().shape == (4000, 1)
    with pytest.raises(InputError, match="sheet that spans"):
        read(rewritten(content, b'"XFD1" s="1"/>', b'"XFD1" s="1"><v>1</v></c>'))


def test_the_fullest_sheet_has_the_most_filled_cells(read):
    def fill(book):
        notes, _, data = (book.add_worksheet() for _ in range(3))
        notes.write("A1", "Notes")
        notes.write("Z200", "Checked")
        data.write_column(0, 0, ["x", 1, 2, 3])

    assert read(xlsx(fill)).names == ("x",)


def with_formulas(results, n_columns=1):
    def fill(book):
        book.add_worksheet("empty")
        sheet = book.add_worksheet("R&D")
        sheet.write_row(0, 0, ["x", *"abc"[:n_columns]])
        for row, result in enumerate(results, 1):
            sheet.write(row, 0, row)
            for column in range(1, n_columns + 1):
                sheet.write_formula(row, column, f"=IF(A{row + 1}>1,5,0)", None, result)

    return xlsx(fill)


# XlsxWriter's own 0, and the ways in which openpyxl and others store nothing.
@pytest.mark.parametrize("stored", [b"<v>0</v>", b"<v></v>", b"<v />", b""])
def test_formulas_with_no_result(read, contents, stored):
    table = read(rewritten(with_formulas([0] * 4), b"</f><v>0</v>", b"</f>" + stored))
    assert contents(table) == {"x": [1, 2, 3, 4], "a": [None] * 4}
    assert "4 formulas in column B" in table.notices()[1] and "save it" in table.notices()[1]
    with pytest.raises(InputError, match="Open the workbook"):
        read(rewritten(with_formulas([0] * 4, 3), b"</f><v>0</v>", b"</f>" + stored))


def test_stored_results_are_kept(read, contents):
    calculated = rewritten(with_formulas([0, 0]), b' fullCalcOnLoad="1"', b"")
    blank_text = rewritten(with_formulas(["?", "b"]), b"<v>?</v>", b"<v></v>")
    cases = (with_formulas([0, 5]), [0, 5]), (calculated, [0, 0]), (blank_text, [None, "b"])
    for content, results in cases:
        table = read(content, sheet=2)
        assert contents(table)["a"] == results and not table.findings()
