import io
import zipfile

import openpyxl

_SHEET = (
    '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>{}</sheetData></worksheet>'
)


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def with_sheet(rows):
    """A workbook whose one sheet has this XML for its rows."""
    data = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(a=[]))) as source,
        zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, _SHEET.format(rows) if "worksheets/" in name else source.read(name))
    return data.getvalue()
