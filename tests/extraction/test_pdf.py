"""Pages that are drawn word by word, as a PDF stores them."""

import pytest
from fpdf import FPDF
from PIL import Image

from farm.extraction.reading import read_document
from tests.support.reading import lines

ROOMS = [("Room", "Deposit", "Rate"), ("Garden", "$200", "$90"), ("Attic", "", "$70")]
NAMED = ["Room: Garden | Deposit: $200 | Rate: $90", "Room: Attic | Deposit: (empty) | Rate: $70"]


@pytest.fixture
def pdf():
    pdf = FPDF(unit="pt")
    pdf.add_page()
    pdf.set_font("Helvetica", size=10)
    return pdf


def read(pdf):
    return lines(pdf.output(), ".pdf")


def draw(pdf, rows, step=110, top=100):
    for y, row in enumerate(rows):
        for x, text in enumerate(row):
            pdf.text(60 + step * x, top + 13 * y, text)


def test_raised_digits_and_struck_words(pdf):
    pdf.write_html(
        "<p>It is $25<sup>1</sup> for 10<sup>6</sup> g of CO<sub>2</sub>, in <s>three or</s> <s>3</s>6 <u>weeks</u>.</p>"
    )
    assert read(pdf) == ["It is $25¹ for 10⁶ g of CO₂, in 6 weeks."]


def test_text_that_leaves_no_trace_on_the_page_is_not_read(pdf):
    draw(pdf, [["Covered."], ["Marked out."]])
    pdf.add_text_markup_annotation("StrikeOut", "", [60, 737, 130, 737, 60, 727, 130, 727])
    pdf.text_annotation(300, 300, "A comment.")
    pdf.text(-300, 200, "Outside.")
    with pdf.local_context(text_mode="INVISIBLE"):
        pdf.text(60, 200, "Invisible.")
    with pdf.local_context(text_color=255, fill_color=255):
        pdf.text(60, 220, "White.")
        pdf.rect(58, 90, 80, 12, "F")
    pdf.text(60, 100, "Written over.")
    pdf.rect(50, 400, 200, 30, "F")
    with pdf.local_context(text_color=255):
        pdf.text(60, 420, "White on black.")
    assert read(pdf) == ["Written over.", "White on black."]


def test_columns_are_read_downwards_and_a_table_below_them_across(pdf):
    left = ["The north bridge was built in", "1931 and is closed to lorries", "for the whole of the winter."]
    right = ["The south tunnel was built in", "1987 and is open to lorries", "on every day of the year."]
    draw(pdf, zip(left, right, strict=True), 220)
    draw(pdf, ROOMS, top=160)
    assert read(pdf) == [" ".join(left), " ".join(right), *NAMED]


def test_columns_of_short_sentences_are_told_by_the_order_of_drawing(pdf):
    columns = ["Basic costs $10.", "It has 5 seats."], ["Plus costs $30.", "It has 20 seats."]
    for left, column in zip((60, 300), columns, strict=True):
        for at, line in enumerate(column):
            pdf.text(left, 100 + 13 * at, line)
    assert " ".join(read(pdf)) == " ".join(columns[0] + columns[1])


def test_only_a_real_hyphen_survives_a_line_break(pdf):
    draw(
        pdf,
        [
            ["Each tenant must re-"],
            ["sign at the ware-"],
            ["house of a well-"],
            ["known firm."],
            ["Fee 10"],
            ["20 seats"],
        ],
    )
    assert read(pdf) == ["Each tenant must re-sign at the warehouse of a well-known firm.", "Fee 10", "20 seats"]


def test_a_table_keeps_its_header_and_heading_over_a_page_break(pdf):
    with pdf.local_context(font_size_pt=16):
        pdf.text(60, 60, "Inn")
    draw(pdf, ROOMS[:2])
    pdf.add_page()
    draw(pdf, [ROOMS[2], ("Cellar", "", "$10")])
    last = read_document(bytes(pdf.output()), ".pdf").parts[-1]
    assert last == (f"{NAMED[1]}\nRoom: Cellar | Deposit: (empty) | Rate: $10", "Inn", "page 2")


def test_a_ruled_table_keeps_merged_and_wrapped_cells(pdf):
    with pdf.table(width=300, num_heading_rows=2, text_align=("LEFT", "RIGHT", "CENTER")) as table:
        for row in (
            [("Room", 2, 1), ("Fees", 1, 2)],
            [("Day", 1, 1), ("Week", 1, 1)],
            [("The room that looks out on the garden", 1, 1), ("$9", 2, 1), ("$50", 1, 1)],
            [("Attic", 1, 1), ("$40", 1, 1)],
        ):
            added = table.row()
            for text, down, across in row:
                added.cell(text, rowspan=down, colspan=across)
    assert read(pdf) == [
        "Room: The room that looks out on the garden | Fees Day: $9 | Fees Week: $50",
        "Room: Attic | Fees Day: $9 | Fees Week: $40",
    ]


def test_a_table_with_no_rules_keeps_cells_that_are_wrapped_and_centred(pdf):
    rows = [("Term", "Meaning", "Days"), ("Notice", "The time that the tenant must give before leaving the flat", "30")]
    rows.append(
        ("Grace", "The time after the rent is due in which no fee is charged by the landlord or the agent", "5")
    )
    with pdf.table(rows, width=420, borders_layout="NONE", line_height=12, padding=2, text_align="LEFT"):
        pass
    assert read(pdf) == [f"Term: {term} | Meaning: {meaning} | Days: {days}" for term, meaning, days in rows[1:]]


def test_a_short_name_heads_the_columns_that_it_is_centred_over(pdf):
    rows = [("Site", "Day", "Night", "Day", "Night"), ("Oslo", "4", "2", "3", "1"), ("Bern", "5", "", "6", "7")]
    draw(pdf, rows, step=32)
    pdf.text(112, 87, "May")
    pdf.text(175, 87, "June")
    assert read(pdf)[0] == "Site: Oslo | May Day: 4 | May Night: 2 | June Day: 3 | June Night: 1"


def test_filled_fields_stand_beside_their_labels():
    fields = {"Tx /V (14)": 700, "Btn /V /Off": 680, "Tx /V (secret) /F 2": 660}
    widgets = [f"<</Subtype/Widget/T({y})/FT/{it} /Rect[150 {y - 4} 300 {y + 12}]>>" for it, y in fields.items()]
    text = "BT /F 10 Tf 60 700 Td (Staff:) Tj 0 -20 Td (Insured:) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[5 0 R 6 0 R 7 0 R]>>>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Annots[5 0 R 6 0 R 7 0 R]>>",
        f"<</Length {len(text)}>>stream\n{text}\nendstream",
        *widgets,
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    assert lines(f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>", ".pdf") == ["Staff: 14", "Insured: [not checked]"]


def test_a_scan_is_unread_even_with_a_stamp_unless_it_has_a_text_layer(pdf):
    pdf.text(60, 100, "A typed page.")
    for mode, text in (("FILL", "Received 4 May."), ("FILL", "Copy."), ("INVISIBLE", "Found by OCR.")):
        pdf.add_page()
        pdf.image(Image.new("L", (9, 9), 240), 0, 0, 595, 842)
        with pdf.local_context(text_mode=mode):
            pdf.text(60, 100, text)
    document = read_document(bytes(pdf.output()), ".pdf")
    assert [each.place for each in document.omissions] == ["pages 2 to 3"]
    assert document.parts[-1].text == "Found by OCR."
