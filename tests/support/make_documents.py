"""Small real documents."""

import zipfile

FONT = b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"


def pdf(path, pages, created=None, trailer=b"", catalogue=b"", on_page=b""):
    """A page is a list of lines, or bytes that draw it. A line is a text, or a list of a table's cells."""
    kids = b" ".join(b"%d 0 R" % (5 + 2 * number) for number in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R %s >>" % catalogue,
        b"<< /Type /Pages /Kids [%s] /Count %d >>" % (kids, len(pages)),
        FONT,
        b"<< /CreationDate (%s) >>" % created.encode() if created else b"<< >>",
    ]
    for page in pages:
        drawn = page if isinstance(page, bytes) else _written(page)
        fields = b"/MediaBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >> " + on_page
        objects.append(b"<< /Type /Page /Parent 2 0 R %s /Contents %d 0 R >>" % (fields, len(objects) + 2))
        objects.append(b"<< /Length %d >>\nstream\n%s\nendstream" % (len(drawn), drawn))
    content, places = bytearray(b"%PDF-1.4\n"), []
    for number, body in enumerate(objects, start=1):
        places.append(b"%010d 00000 n \n" % len(content))
        content += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    table = b"xref\n0 %d\n0000000000 65535 f \n%s" % (len(objects) + 1, b"".join(places))
    end = b"trailer\n<< /Size %d /Root 1 0 R /Info 4 0 R %s >>\n" % (len(objects) + 1, trailer)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content + table + end + b"startxref\n%d\n%%%%EOF\n" % len(content))
    return path


def _written(lines):
    return b"\n".join(
        b"BT /F 10 Tf %d %d Td (%s) Tj ET" % (50 + 120 * column, 790 - 14 * row, cell.encode("cp1252"))
        for row, line in enumerate(lines)
        for column, cell in enumerate([line] if isinstance(line, str) else line)
        if cell
    )


def epub(path, chapters, date="", more=None):
    items = "".join(f'<item id="c{at}" href="text/part%20{at}.xhtml"/>' for at in range(len(chapters)))
    order = "".join(f'<itemref idref="c{at}"/>' for at in range(len(chapters)))
    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container xmlns="urn:c"><rootfile full-path="OPS/book.opf"/></container>',
        "OPS/book.opf": f'<package xmlns="urn:p"><date>{date}</date>{items}{order}</package>',
        **{
            f"OPS/text/part {at}.xhtml": f"<html><head><title/></head><body>{text}</body></html>"
            for at, text in reversed([*enumerate(chapters)])
        },
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        for name, text in (members | (more or {})).items():
            book.writestr(name, text)
    return path
