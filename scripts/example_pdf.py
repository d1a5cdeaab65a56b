"""Writes examples/answers/documents/handbook.pdf. The company and its rules are made up."""

from datetime import UTC, datetime
from pathlib import Path

from fpdf import FPDF

PAGES = {
    "Larkfield Cycles customer handbook": (
        "Larkfield Cycles sells city bicycles and electric bicycles from its workshop and online.",
        "Delivery is free for orders over 200 euros, and takes three to five working days. Every bicycle arrives "
        "fully assembled, apart from the pedals and the handlebar.",
    ),
    "Returns": (
        "You can return a bicycle within 30 days of delivery for a full refund. The bicycle must not have been ridden "
        "for more than 50 kilometres.",
        "Refunds go to the original payment method, and take up to seven working days to arrive.",
    ),
    "Warranty": (
        "The frame has a warranty of ten years. The battery has a warranty of two years.",
        "The warranty does not cover tyres, brake pads or damage from a crash.",
    ),
}

if __name__ == "__main__":
    pdf = FPDF()
    pdf.set_creation_date(datetime(2026, 1, 1, tzinfo=UTC))
    for heading, paragraphs in PAGES.items():
        pdf.add_page()
        for text, style, size in [(heading, "B", 18), *((each, "", 12) for each in paragraphs)]:
            pdf.set_font("Helvetica", style, size)
            pdf.multi_cell(0, 7, text, align="L", new_x="LMARGIN", new_y="NEXT")
            pdf.ln(4)
    pdf.output(Path(__file__).parents[1] / "examples/answers/documents/handbook.pdf")
