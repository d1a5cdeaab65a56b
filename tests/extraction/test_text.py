"""HTML, Markdown, plain text and files of records."""

import pytest

from farm.extraction.blocks import Omission, Unreadable
from farm.extraction.reading import read_document
from tests.support.reading import lines

LINKED = '<link rel="stylesheet" href="a.css">'


@pytest.mark.parametrize(
    ("page", "seen"),
    [
        ("10<sup>&minus;4</sup> g of H<sub>2</sub>O on the 1<sup>st</sup>", "10⁻⁴ g of H₂O on the 1st"),
        ('$25<span style="vertical-align: super">1</span> or $9<sup><a href="#n">2</a></sup>', "$25¹ or $9 [2]"),
        ("2<sup>1</sup>&frasl;<sub>2</sub> of 2<sup>n+1</sup>", "2½ of 2^(n+1)"),
        ("2<math><mfrac><mn>1</mn><mn>2</mn></mfrac><msup><mi>x</mi><mn>3</mn></msup></math>", "2½x³"),
        ('5 <font face="Symbol">m</font>g', "5 µg"),
        ("<s>3</s><del>4</del>6 weeks<!-- or 8 -->", "6 weeks"),
        ("<style>.old { text-decoration: line-through }</style><b class=old>$9</b> $7", "$7"),
        ("<style>#a { display: block } .b { display: none }</style><p id=a class=b>Yes<p class=b>No", "Yes"),
        ("<style>@media print { p { display: none } }</style><p>Yes", "Yes"),
        ('<p style="visibility: hidden">No <b style="visibility: visible">Yes</b>', "Yes"),
        ('<p style="color: #FFF">No<p style="color: white; background: navy">Yes', "Yes"),
        ('<p style="font-size: 0">No<p style="position: absolute; left: -9999px">No<p hidden>No<p>Yes', "Yes"),
        (f'{LINKED}<p class="d-none">No<p class="hidden md:block">Yes', "Yes"),
        ("<div>Fee 10</div><div>20 seats</div>", "Fee 10\n20 seats"),
        ('<p style="display: flex"><span>Fee 10</span><span>20 seats</span>', "Fee 10\n20 seats"),
        (f"{LINKED}<span class=a>Fee 10</span><span class=b>20 seats</span>", "Fee 10 20 seats"),
        ("Z<b>ü</b>rich has 1<span>0</span>", "Zürich has 10"),
        (
            'Staff <input value="14"><select><option>A<option selected>B</select><input type=hidden value=9>',
            "Staff 14 B",
        ),
        ('<ol start="4"><li><p>Pay.<li>Leave.</ol>', "4. Pay.\n5. Leave."),
    ],
)
def test_a_page_is_read_as_a_browser_shows_it(page, seen):
    assert lines(page, ".html") == seen.split("\n")


@pytest.mark.parametrize(
    ("table", "seen"),
    [
        (
            "<tr><th>Plan<th>Setup<th>Month<tr><td>A<td rowspan=2>$50<td>$10<tr><td>B<td><s>$30</s>",
            "Plan: A | Setup: $50 | Month: $10\nPlan: B | Setup: $50 | Month: (empty)",
        ),
        (
            "<tr><td rowspan=2>Site<td colspan=2>Staff<tr><td>Day<td>Night<tr><td>Oslo<td>4<td>2<tr><td>Bern<td colspan=2>0",
            "Site: Oslo | Staff Day: 4 | Staff Night: 2\nSite: Bern | Staff Day and Staff Night: 0",
        ),
        (
            "<tr><td>Ann<td>41<td>Oslo<tr><td>Bo<td><td>Bern<tr><td>Cy<td>7<td>Rome",
            "Ann | 41 | Oslo\nBo | (empty) | Bern\nCy | 7 | Rome",
        ),
        ("<tr><th>Owner<td>Ann<tr><th>Age<td>41", "Owner | Ann\nAge | 41"),
        (
            "<tr><th>Site<th>Fee<tr><th colspan=2>Europe<tr><td>Oslo<td>10<br>20 seats",
            "Europe\nEurope | Site: Oslo | Fee: 10; 20 seats",
        ),
    ],
)
def test_a_cell_keeps_its_row_and_column(table, seen):
    assert lines(f"<table>{table}</table>", ".html") == seen.split("\n")


@pytest.mark.parametrize(
    ("suffix", "text", "seen"),
    [
        (".md", "It costs ~~$9~~ $7.\n\n<!--\nIt is free.\n-->\n\n[//]: # (It is $1.)", "It costs $7."),
        (".md", "It is $25[^a].\n\n[^a]: Before tax.", "It is $25 [a].\n[a] Before tax."),
        (".md", "Fee 10\n20 seats of 2*3*4 m<sup>3</sup>", "Fee 10\n20 seats of 2*3*4 m³"),
        (".mdx", "Yes {/* no */}", "Yes"),
        (".rst", "It is $7.\n\n.. It was\n   free.\n", "It is $7."),
        (".txt", "The tenant must then re-\nsign the lease before the first day of\nthe month.", "The tenant must then re-sign the lease before the first day of the month."),
        (".txt", "Room    Deposit  Rate\n------  -------  ----\nGarden  $200     $90\nAttic            $70", "Room: Garden | Deposit: $200 | Rate: $90\nRoom: Attic | Deposit: (empty) | Rate: $70"),
        (".csv", 'Prices, May\n\nItem;Price\nLamp;"1,50"\n\nDesk;9,00\n', "Prices, May\nItem: Lamp | Price: 1,50\nItem: Desk | Price: 9,00"),
        (".csv", "Lamp,40\nDesk,90\n", "Lamp | 40\nDesk | 90"),
        (".csv", "Site,Staff,,Vans\n,Day,Night,\nOslo,4,2,1\n", "Site: Oslo | Staff Day: 4 | Staff Night: 2 | Vans: 1"),
        (".csv", "Site,2023,2024\nOslo,4,2\n\nPlan,Fee\nPlus,$3\nMax,$4", "Site: Oslo | 2023: 4 | 2024: 2\nPlan: Plus | Fee: $3\nPlan: Max | Fee: $4"),
        (".csv", "Account:,17,\nItem,City,Mass\n,,kg\nLamp,Oslo,4\nRug,Bern,2", "Account: 17\nItem: Lamp | City: Oslo | Mass kg: 4\nItem: Rug | City: Bern | Mass kg: 2"),
        (".csv", "Ann,Cook,Porto\nBo,Clerk,Ghent", "Ann | Cook | Porto\nBo | Clerk | Ghent"),
        (".csv", "Site,2023,,2024,\n,Q1,Q2,Q1,Q2\nOslo,1,2,3,4", "Site: Oslo | 2023 Q1: 1 | 2023 Q2: 2 | 2024 Q1: 3 | 2024 Q2: 4"),
        (".tsv", 'Film\tYear\n"Jaws" again\t1978\n', 'Film: "Jaws" again | Year: 1978'),
        (".json", '{"shop": {"fee": 9.50, "open": true}}', "shop > fee: 9.50\nshop > open: true"),
        (".json", '{"a": 1}\n{"a": 2}\n', "a: 1\na: 2"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_is_read_as_it_is_meant(suffix, text, seen, encoding):
    assert lines(text.replace("\n", "\r\n").encode(encoding), suffix) == seen.split("\n")


def test_a_passage_keeps_its_headings_and_a_cut_table_its_names():
    rows = "".join(f"| D{at} | {at} |\n" for at in range(60))
    text = f"# Guide\n## Aria\n### Warranty\nFive years.\n## Sold out\n## Brio\n| Depot | Vans |\n|-|-|\n{rows}"
    first, bare, *_, last = read_document(text.encode(), ".md").parts
    assert first[:2] == ("Five years.", "Guide > Aria > Warranty")
    assert bare[:2] == ("Sold out", "Guide")
    assert last.title == "Guide > Brio"
    assert last.text.endswith("\nDepot: D59 | Vans: 59")


def test_each_piece_of_a_wide_row_says_which_row_it_is():
    header, row = (",".join(f"{start}{at}" for at in range(10_000)) for start in ("c", ""))
    parts = read_document(f"Site,{header}\nOslo,{row}".encode(), ".csv").parts
    assert {(part.text[:13], part.place) for part in parts} == {("Site: Oslo | ", "row 2")}
    assert sum(part.text.count(" | c") for part in parts) == 10_000


def test_a_row_that_could_be_misread_is_named():
    assert read_document(b"Item,Price\nLamp,40\nDesk,1,200\nRug,9", ".csv").omissions == [
        Omission("row 3", "it has more cells than columns; quote text that holds ','")
    ]
    with pytest.raises(Unreadable, match="row 2 is not closed"):
        read_document(b'Item,Price\n"Lamp,40\nRug,9', ".csv")
