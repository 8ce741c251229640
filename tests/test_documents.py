"""Documents: what is read from each format, and how it is found, cited, edited and refused."""

import io
from datetime import UTC, date, datetime
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from toy_models import COLOURS, colour_of

from omnimem import Attachment, InputError, MediaError
from omnimem.answer.embedded.columns import column_total
from omnimem.answer.proposals import where_said
from omnimem.base import limits
from omnimem.base.storage import Scope
from omnimem.base.types import to_json
from omnimem.media.documents import formats, tables, workbooks
from support.make import TOY, facts
from support.make_documents import epub, pdf

RED_PAGE = b"0.86 0.08 0.08 rg 0 0 595 842 re f"
LOCKED = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >> /ID [<00> <00>]" % (b"11" * 32, b"22" * 32)
PURCHASES = [["Date", "Item", "Price"], ["2024-03-02", "Lamp", "45.00"], ["2024-03-09", "Kettle", "30.00"]]
ROWS = ["Date: 2024-03-02; Item: Lamp; Price: 45.00", "Date: 2024-03-09; Item: Kettle; Price: 30.00"]


def read(path):
    return [(piece.start + 1, piece.text) for piece in formats.read(path, formats.format_of(path))]


def manual(path, **options):
    filler = [[f"Chapter {page} says little, line {line}." for line in range(12)] for page in range(30)]
    return pdf(
        path, [*filler[:20], ["The boiler pressure should stay below three bar."], RED_PAGE, *filler[20:]], **options
    )


def test_a_pdf_is_found_and_cited_by_page(memory, tmp_path, models):
    report = memory.index(manual(tmp_path / "in" / "manual.pdf", created="D:20230514103000+02'00'"))
    [hit] = memory.search("boiler pressure", modality="document")
    match = hit.matches[0]
    assert (report.added, report.encoded, hit.record.at.isoformat()) == (1, 1, "2023-05-14T10:30:00+02:00")
    assert (match.page, match.start, match.end, match.media.pages) == (21, None, None, 32)
    assert where_said(memory._tables.store, hit, "three bar") == [match]
    assert len(to_json(hit.record)) < 3000 and not memory.search("boiler pressure", modality="image")
    context = memory.context("What should the boiler pressure be?")
    assert 'page 21 of document: "The boiler' in context.text and "Chapter 0" not in context.text
    assert any("page 21" in part.get("text", "") for part in context.parts[1:])
    assert memory.search("red")[0].matches[0].page == 22 and sum(models.batches["frames"]) == 1
    assert colour_of(Image.open(io.BytesIO(memory.picture(match.media.id, page=22)))) == "red"
    with pytest.raises(InputError, match="from 1 to 32"):
        memory.picture(match.media.id, page=33)
    assert memory.check().problems == [] and memory.stats()["pending"]["files_to_embed"] == 0


def test_only_scanned_pages_go_to_ocr(open_memory, tmp_path, monkeypatch):
    scan = (
        b"q 595 0 0 842 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /RGB /F /AHx ID %s> EI Q" % bytes(COLOURS["blue"]).hex().encode()
    )
    seen = []
    monkeypatch.setattr("omnimem_models.ocr.RapidOcr.read", lambda _, page: seen.append(page) or "Tenancy agreement")
    monkeypatch.setattr("omnimem.ingest.describe.MAX_SCANNED_PAGES", 1)
    monkeypatch.setattr("omnimem.ingest.indexer.MAX_SCANNED_PAGES", 1)
    memory = open_memory(describe="text", ocr={"enabled": True})
    report = memory.index(pdf(tmp_path / "lease.pdf", [["A cover letter."], [], scan, scan]))
    assert [*map(colour_of, seen)] == ["blue"] and "scanned pages of" in report.warnings[0]
    assert memory.search("tenancy agreement")[0].matches[0].page == 3


def test_a_table_in_a_pdf_keeps_its_header_on_the_next_page(tmp_path):
    pages = [["Purchases", *PURCHASES[:2]], [PURCHASES[2], "Thank you for your custom, and", "come again."]]
    assert read(pdf(tmp_path / "a.pdf", pages)) == [
        (1, "Purchases"),
        (1, f"Purchases. {ROWS[0]}"),
        (2, "Thank you for your custom, and come again."),
        (2, f"Purchases. {ROWS[1]}"),
    ]


def test_what_was_filled_into_a_pdf_is_read(tmp_path):
    field = b"<< /Type /Annot /Subtype /Widget /FT /Tx /T (Policy) /V (AB-123) /Rect [0 0 90 20] >>"
    note = b"<< /Type /Annot /Subtype /Text /Contents (Renew in May) /Rect [0 30 20 50] >>"
    form = {"catalogue": b"/AcroForm << /Fields [] >>", "on_page": b"/Annots [%s %s]" % (field, note)}
    assert [text for _, text in read(pdf(tmp_path / "a.pdf", [["Claim"]], **form))] == [
        "Claim",
        "Policy: AB-123",
        "Renew in May",
    ]


def test_docx(tmp_path):
    letter = docx.Document()
    letter.sections[0].header.paragraphs[0].text = "Acme Ltd"
    changed = "<w:del><w:r><w:delText>red</w:delText></w:r></w:del><w:ins><w:r><w:t>blue</w:t></w:r></w:ins>"
    letter.add_paragraph("The door is ")._p.extend(parse_xml(f"<w:p {nsdecls('w')}>{changed}</w:p>"))
    letter.add_page_break()
    letter.add_heading("Purchases").runs[0]._r.insert(0, parse_xml(f"<w:lastRenderedPageBreak {nsdecls('w')}/>"))
    table = letter.add_table(3, 3)
    for cell, text in zip(table._cells, (text for row in PURCHASES for text in row), strict=True):
        cell.text = text
    table.cell(2, 0).paragraphs[0].runs[0]._r.insert(0, parse_xml(f"<w:lastRenderedPageBreak {nsdecls('w')}/>"))
    letter.save(path := tmp_path / "letter")
    rows = [(2, f"Purchases. {ROWS[0]}"), (3, f"Purchases. {ROWS[1]}")]
    assert read(path) == [(1, "The door is blue"), (2, "Purchases"), *rows, (1, "Acme Ltd")]
    assert facts(path).taken_at is None
    letter.core_properties.created = datetime(2022, 2, 3, 4, 5, tzinfo=UTC)
    letter.save(path)
    assert facts(path).taken_at == "2022-02-03T04:05:00+00:00"


def test_pptx(tmp_path):
    deck = pptx.Presentation()
    _, slide = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = "Harvest", "Thank Bo"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.text = "A good year"
    cells = slide.shapes.add_table(2, 2, 0, 0, 9, 9).table.iter_cells()
    for cell, text in zip(cells, ["Crop", "Field", "Leeks", "North"], strict=True):
        cell.text = text
    (data := CategoryChartData()).categories = ["May"]
    data.add_series("Tonnes", [3.5])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    deck.save(path := tmp_path / "talk.pptx")
    texts = [
        "Harvest\nA good year\nThank Bo",
        "Harvest. Crop: Leeks; Field: North",
        "Harvest. Category: May; Tonnes: 3.5",
    ]
    assert (read(path), facts(path).taken_at) == ([(2, text) for text in texts], None)


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Home")
    for row in [
        ["Spring"],
        [],
        ["Date", "Item", "Price"],
        [date(2024, 3, 2), "Lamp", 1245],
        [],
        ["Room", "Size"],
        ["Hall", 9],
    ]:
        sheet.append(row)
    sheet["C4"].number_format = "[$€-407]#,##0.00"
    book.save(path := tmp_path / "budget")
    assert read(path) == [
        (2, "Spring"),
        (2, "Home: Spring. Date: 2024-03-02; Item: Lamp; Price: €1,245.00"),
        (2, "Room, Size"),
        (2, "Home: Spring. Room: Hall; Size: 9"),
    ]
    with ZipFile(path) as whole, ZipFile(tmp_path / "undated", "w") as undated:
        for name in {*whole.namelist()} - {"docProps/core.xml"}:
            undated.writestr(name, whole.read(name))
    assert facts(path).taken_at and facts(tmp_path / "undated").taken_at is None


@pytest.mark.parametrize(
    ("value", "format", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (0.125, "0%", "13%"),
        (-5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "-$5.00"),
        (1200, '_-* #,##0.00\\ "€"_-;\\-* #,##0.00', "1,200.00 €"),
        (501, "00000", "00501"),
        (2.5, "0.0#", "2.5"),
        (1500, "0.00E+00", "1500"),
        (datetime(2024, 3, 2, 9, 30), "d/m/yy h:mm", "2024-03-02 09:30"),
    ],
)
def test_a_cell_reads_as_it_is_shown(value, format, text):
    assert workbooks.shown(value, format) == text


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_csv_as_people_save_it(tmp_path, separator, encoding):
    lines = ["Café Müller", "", *(separator.join(row) for row in [*PURCHASES[:2], ["", "", ""], PURCHASES[2]])]
    (path := tmp_path / "BILLS.CSV").write_bytes("\r\n".join(lines).encode(encoding))
    assert [text for _, text in read(path)] == ["Café Müller", *(f"Café Müller. {row}" for row in ROWS)]


@pytest.mark.parametrize(
    ("grid", "rows"),
    [
        ([["Tenant", "Ana"], ["Town", "Ghent"], ["Rent", "950"]], ["Tenant: Ana", "Town: Ghent", "Rent: 950"]),
        ([["Item", "Price"], ["Lamp", "€45"]], ["Item: Lamp; Price: €45"]),
        ([["", "2023", "2024"], ["Rent", "900", "950"]], ["Rent; 2023: 900; 2024: 950"]),
        (PURCHASES[1:], ["2024-03-02; Lamp; 45.00", "2024-03-09; Kettle; 30.00"]),
        ([["Account", "BE12"], *PURCHASES, PURCHASES[0]], ["Account: BE12", *ROWS]),
    ],
)
def test_a_header_is_told_from_a_row(grid, rows):
    assert [row for _, row in tables.rows(grid)] == rows


def test_html_and_epub(tmp_path):
    table = "<table><tr><th>Room<th>Item<tr><td rowspan=2>Hall<td>Lamp<tr><td>Rug</table>"
    body = f"<nav>Menu</nav><h1>Flat</h1><p>A <b>br</b>ight\n one.<br>Quiet.<script>fetch('x')</script>{table}"
    (page := tmp_path / "saved").write_text(f'<!DOCTYPE html><meta name="date" content="2021-06-07">{body}')
    texts = ["Flat\nA bright one.\nQuiet.", "Flat. Room: Hall; Item: Lamp", "Flat. Room: Hall; Item: Rug"]
    assert (read(page), facts(page).taken_at) == ([(1, text) for text in texts], "2021-06-07T00:00:00")
    book = epub(tmp_path / "a.epub", ["<div>" * 2000 + "Deep", body], date="0101-01-01T00:00:00+00:00")
    assert (read(book), facts(book).taken_at) == ([(1, "Deep"), *((2, text) for text in texts)], None)


def test_a_bad_document_costs_only_itself(memory, tmp_path):
    root = pdf(tmp_path / "in" / "good.pdf", [["Fine."]]).parent
    pdf(root / "locked.pdf", [["Secret."]], trailer=LOCKED)
    pdf(root / "long.pdf", [b""] * (limits.MAX_PAGES + 1))
    epub(root / "bomb.epub", ["a"], more={"zeros": bytes(limits.MIN_EXPANDED_BYTES + 1)})
    epub(
        root / "drm.epub",
        ["a"],
        more={"META-INF/encryption.xml": '<e><CipherReference URI="OPS/text/part%200.xhtml"/></e>'},
    )
    epub(root / "torn.epub", ["a"], more={"OPS/book.opf": "<package"})
    written = {
        "cut.pdf": (root / "good.pdf").read_bytes()[:200],
        "cut.docx": (root / "torn.epub").read_bytes()[:200],
        "locked.xlsx": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600),
        "~$letter.docx": b"\3Ana",
        "data.json": b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}',
        "server.log": b"name,level\nweb,INFO\n",
        "Makefile": b"all: a, b\n\tcc a, b\n",
        "index.php": b"<html><?php echo 1; ?>",
    }
    for name, content in written.items():
        (root / name).write_bytes(content)
    report = memory.index(root)
    causes = {Path(one.source).name: one.reason.split()[2].strip(",;") for one in report.failed}
    assert causes == {
        **dict.fromkeys(["locked.pdf", "drm.epub", "locked.xlsx"], "encrypted"),
        **dict.fromkeys(["long.pdf", "bomb.epub"], "over"),
        **dict.fromkeys(["cut.pdf", "cut.docx", "torn.epub"], "damaged"),
    }
    assert (report.added, len(memory), len(report.skipped)) == (1, 1, 5)
    with pytest.raises(MediaError, match=r"locked\.pdf: it is encrypted"):
        memory.add("", [root / "locked.pdf"])


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1)
    (path := tmp_path / "a.csv").write_text("\n".join(map(",".join, PURCHASES)))
    with pytest.raises(MediaError, match="limit of 1 rows"):
        facts(path)


def test_an_edit_replaces_the_file_and_a_forgotten_document_stays_out(memory, tmp_path):
    [id] = memory.index(path := pdf(tmp_path / "in" / "plan.pdf", [["Travel by train."]])).ids
    report = memory.index(pdf(path, [[], ["Travel by bicycle."]]))
    assert (report.ids, report.updated, len(memory)) == ([id], 1, 1)
    assert memory.search("bicycle")[0].matches[0].page == 2 and not memory.search("train")
    path = path.rename(path.with_name("route.pdf"))
    assert memory.index(path).ids == [id]
    memory.forget(id)
    assert (memory.index(pdf(path, [["Travel on foot."]])).forgotten, len(memory)) == (1, 0)


def test_a_forgotten_document_stays_out_renamed_and_edited_but_the_next_of_its_template_comes_in(memory, tmp_path):
    def bill(name, day="3 March 2024", amount="84.10", customer="Ana Vos, 12 Mill Road", more=""):
        terms = ["Please pay within thirty days by transfer, and quote your customer number.", "We read your meter."]
        return pdf(
            tmp_path / "in" / name, [[f"Water bill of {day}", f"To: {customer}", f"Due: {amount}", *terms, more]]
        )

    memory.forget(*memory.index(first := bill("march.pdf")).ids)
    first.unlink()
    bill("paid.pdf", more="Paid late, on 9 April 2024.")
    bill("corrected.pdf", amount="48.10")
    bill("april.pdf", day="3 April 2024")
    bill("neighbour.pdf", customer="Bo Lind, 14 Mill Road")
    for _ in range(2):
        assert memory.index(tmp_path / "in").forgotten == 2
        assert {one.metadata["path"] for one in memory.list()} == {"april.pdf", "neighbour.pdf"}


def test_a_documents_words_are_not_the_users(memory, tmp_path):
    memory.add("", [pdf(tmp_path / "novel.pdf", [["I am allergic to nuts. I live in Oslo."]])], speaker="Ana")
    memory.consolidate()
    assert memory.profile().facts == []


def test_bytes_the_server_and_the_command_line(memory, serve, omnimem, tmp_path):
    memory.add("Bills", ["\n".join(map(",".join, PURCHASES)).encode()])
    assert memory.search("kettle")[0].matches[0].text == ROWS[1]
    client = serve()
    [item] = client.post("/v1/records/upload", files={"files": manual(tmp_path / "a.pdf").read_bytes()}).json()["media"]
    [hit] = client.post("/v1/search", json={"query": "boiler pressure"}).json()
    picture = client.get(f"/v1/media/{item['id']}/picture", params={"page": 22})
    assert (hit["matches"][0]["page"], colour_of(Image.open(io.BytesIO(picture.content)))) == (21, "red")
    assert ", page 21: The boiler" in omnimem("search", "boiler pressure", "--config", TOY).out
    [page] = memory.add("", [Attachment(b"<html><script>alert(1)</script>Hello", name="a.html")]).media
    headers = client.get(f"/v1/media/{page.id}").headers
    assert headers["content-type"] == "application/octet-stream" and "sandbox" in headers["content-security-policy"]
    assert memory.search(media=[tmp_path / "a.pdf"])[0].record.media[0].id == item["id"]


def test_a_chats_attachment_is_read_with_its_message(memory, tmp_path):
    chat = pdf(tmp_path / "in" / "menu.pdf", [["Lentil soup"]]).with_name("WhatsApp Chat with Bo.txt")
    chat.write_text("23/03/2024, 09:15 - Bo: menu.pdf (file attached)\n23/03/2024, 09:16 - Ana: Thanks")
    assert memory.index(chat.parent).added == 2
    [hit] = memory.search("lentil soup")
    assert (hit.record.speaker, hit.matches[0].page) == ("Bo", 1)


def test_a_long_table_is_added_up_whole_and_crowds_nothing_out(memory, tmp_path):
    lines = ["Day;Kind;Amount", *["2024-06-03;Groceries;-1.000,50"] * 2, "2024-06-04;Cinema;-21", "Total;;-9"]
    lines += [f"2024-07-01;Groceries;-{number}" for number in range(1, 301)]
    memory.add("", [Attachment("\n".join(lines).encode(), name="bank.csv")])
    memory.add("Groceries are dear in this town, and so is much else that one needs to live on.")
    found = memory._tables.segments.keyword("groceries", Scope(), 2)
    assert len({segment.turn for segment, _ in found}) == 2 and len(found) < 200

    def total(question):
        hits = memory.search("groceries", modality="document")
        statement = SimpleNamespace(said="Day: 2024-07-01; Kind: Groceries; Amount: -7", hit=hits[0])
        finding = SimpleNamespace(statement=statement, reading=SimpleNamespace(text="7", doubt=0.1))
        inquiry = SimpleNamespace(question=question, hits=hits, today=date(2025, 1, 1))
        return column_total(memory._tables.store.files, inquiry, [finding], is_average=False)

    assert total("What did groceries cost in total?").text == "47,151.00"
    assert total("What did I spend on groceries and the cinema in June 2024?").text == "2,022.00"
    assert total("What did groceries cost in May 2024?").fault and total("What did shoes cost in total?") is None
