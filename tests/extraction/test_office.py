"""Word, PowerPoint and Excel files, as other libraries write them."""

import io
from datetime import date

import docx
import openpyxl
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from farm.extraction.reading import read_document
from tests.support.reading import lines

NAMES = nsdecls("w", "m") + ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def mark(kind, inside=""):
    return f'<w:r><w:fldChar w:fldCharType="{kind}">{inside}</w:fldChar></w:r>'


def maths(**parts):
    return "".join(f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>" for name, text in parts.items())


BOX = f"<w:pict><w:txbxContent><w:p>{run('20 seats')}</w:p></w:txbxContent></w:pict>"
UP = '<w:vertAlign w:val="superscript"/>'
PARAGRAPHS = {
    run("$25") + run("1", UP) + run(" or 10") + run("-", UP) + run("6", UP): "$25¹ or 10⁻⁶",
    run("2") + f"<m:oMath><m:f>{maths(num=1, den=2)}</m:f><m:sSup>{maths(e='x', sup=3)}</m:sSup></m:oMath>": "2½x³",
    run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"): "5 µg",
    run("3", "<w:strike/>") + run("4", "<w:vanish/>") + run("6", '<w:strike w:val="0"/>'): "6",
    run("3", '<w:rStyle w:val="Old"/>') + run("4", '<w:color w:val="FFFFFF"/>') + run("7"): "7",
    f"<w:del>{run('3')}</w:del><w:ins>{run('8')}</w:ins>": "8",
    f"<w:sdt><w:sdtContent>{run('Ann')}</w:sdtContent></w:sdt>"
    f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Type here')}</w:sdtContent></w:sdt>": "Ann",
    mark("begin") + run("code") + mark("separate") + run("14") + mark("end"): "14",
    mark("begin", "<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>") + mark("end") + run("Paid"): "[checked] Paid",
    run("Fee 10") + f"<w:r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback>"
    "</mc:AlternateContent></w:r>": "Fee 10\n20 seats",
    "<w:r><w:t>Fee 10</w:t><w:tab/><w:t>20 seats</w:t></w:r>": "Fee 10 | 20 seats",
    run("It is $25") + '<w:r><w:footnoteReference w:id="1"/></w:r>': "It is $25 [1]\n[1] Before tax.",
}  # fmt: skip


@pytest.mark.parametrize(("runs", "seen"), PARAGRAPHS.items(), ids=PARAGRAPHS.values())
def test_a_paragraph_is_read_as_word_shows_it(runs, seen):
    word = docx.Document()
    word.styles.add_style("Old", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.strike = True
    notes = f'<w:footnotes {NAMES}><w:footnote w:id="1"><w:p>{run("Before tax.")}</w:p></w:footnote></w:footnotes>'
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", notes.encode(), word.part.package)
    word.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    word.element.body.insert(0, parse_xml(f"<w:p {NAMES}>{runs}</w:p>"))
    assert lines(saved(word), ".docx") == seen.split("\n")


def test_a_word_document_keeps_its_headings_numbers_tables_and_header_but_no_comment():
    word = docx.Document()
    word.sections[0].header.paragraphs[0].text = "Valid until May."
    word.add_heading("Leave", 1)
    word.add_paragraph("Ask first.", "List Number")
    word.add_comment(word.add_paragraph("Then go.", "List Number").runs, "Or stay.")
    table = word.add_table(3, 3)
    for cell, text in zip(
        table._cells, ["Role", "Leave", "Office", "Cook", "25 days", "Porto", "Clerk", "", ""], strict=True
    ):
        cell.text = text
    table.cell(1, 1).merge(table.cell(2, 1))
    rows = "Role: Cook | Leave: 25 days | Office: Porto\nRole: Clerk | Leave: 25 days | Office: (empty)"
    assert read_document(saved(word), ".docx").parts == [
        (f"1. Ask first.\n2. Then go.\n{rows}", "Leave", ""),
        ("Valid until May.", "", ""),
    ]


def test_slides_are_read_with_their_tables_charts_and_notes_but_not_what_is_hidden():
    deck = pptx.Presentation()
    hidden, slide = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(2))
    hidden.shapes.title.text, slide.shapes.title.text = "Old plans", "Plans"
    hidden.element.set("show", "0")
    for text, style in {"Up to 10": {}, "6": {"baseline": "30000"}, " or 9": {"strike": "sngStrike"}}.items():
        (added := slide.placeholders[1].text_frame.paragraphs[0].add_run()).text = text
        added.font._element.attrib.update(style)
    slide.shapes.add_textbox(-900, 0, 100, 100).text = "Off the slide."
    table = slide.shapes.add_table(3, 2, 0, 0, 900, 900).table
    for cell, text in zip(table.iter_cells(), ["Plan", "Fee", "Basic", "$5", "Plus", ""], strict=True):
        cell.text = text
    table.cell(1, 1).merge(table.cell(2, 1))
    (chart := CategoryChartData(number_format="0.0%")).categories = ["May"]
    chart.add_series("Growth", [0.075])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 900, 900, chart)
    slide.notes_slide.notes_text_frame.text = "Be brief."
    text = "Up to 10⁶\nPlan: Basic | Fee: $5\nPlan: Plus | Fee: $5\nMay | Growth: 7.5%\nSpeaker's notes: Be brief."
    assert read_document(saved(deck), ".pptx").parts == [(text, "Plans", "slide 2")]


def test_a_workbook_is_read_as_its_cells_are_shown():
    sheet = (book := openpyxl.Workbook()).active
    sheet.title = "Loans"
    area = CellRichText(
        "10", TextBlock(InlineFont(vertAlign="superscript"), "6"), TextBlock(InlineFont(strike=True), "0")
    )
    for row in (
        ["Loan", "Rate", "Sum", "Due", "Margin"],
        ["A", 0.075, 1234.5, date(2026, 5, 4), 1],
        ["Hidden", 1, 1, 1, 1],
        ["B", 0.5, area, "=D2", 1],
    ):
        sheet.append(row)
    sheet["B2"].number_format, sheet["C2"].number_format, sheet["B4"].font = "0.0%", '"$"#,##0.00', Font(strike=True)
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["E"].hidden = True
    (old := book.create_sheet("Old")).sheet_state, old["A1"] = "hidden", "It is free."
    document = read_document(saved(book), ".xlsx")
    text = "Loan: A | Rate: 7.5% | Sum: $1,234.50 | Due: 2026-05-04\nLoan: B | Rate: (empty) | Sum: 10⁶ | Due: (empty)"
    assert document.parts == [(text, "Loans", "sheet Loans, rows 2 to 4")]
    assert "formulas have no saved value" in document.omissions[0].reason
