"""Mail: .eml files and mailboxes."""

import json
import zipfile
from datetime import UTC, datetime
from email.message import EmailMessage

import pytest

from omnimem import ConflictError, MediaError, Record, Turn
from omnimem.sources.mail_text import from_html, header_text, without_history
from omnimem.sources.speakers import named_speakers, possible_askers, stretches
from omnimem.sources.widgets import without_widgets
from support.make import photo

ANA, BO, CYRIL = "Ana Ruiz <ana@example.org>", "Bo Lind <bo@example.org>", "Cyril Novak <cyril@example.org>"


def mail(id, body, sender=BO, to=ANA, subject="Kiln", date="Sat, 02 Mar 2024 23:30:00 -0800", **headers):
    message = EmailMessage()
    given = {"From": sender, "To": to, "Subject": subject, "Date": date, "Message-ID": f"<{id}@example.org>"}
    for name, value in (given | headers).items():
        message[name.replace("_", "-")] = value
    message.set_content(body)
    return message


def mbox(path, *messages, envelope=b"From 1@xxx Sat Mar 02 23:30:00 +0000 2024\n"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(envelope + bytes(one) + b"\n" for one in messages))
    return path


def test_a_mailbox_is_stored_once_with_senders_threads_and_attachments(memory, tmp_path):
    first = mail("a", "The firing is on Monday.\nFrom now on we use cone six.")
    first.add_attachment(photo(tmp_path / "p.png", "red").read_bytes(), "image", "png", filename="../schälchen.png")
    reply = mail(
        "b", "Good.\n\nOn 2 Mar 2024, Bo wrote:\n> The firing", ANA, BO, "Re: Kiln", In_Reply_To="<a@example.org>"
    )
    third = mail("c", "Thanks", CYRIL, subject="Re: Kiln", In_Reply_To="<b@example.org>")
    unwanted = [mail("d", "Prize", X_Gmail_Labels="Spam,Unread"), mail("e", "Old", X_Mozilla_Status="0009")]
    folder = mbox(tmp_path / "mail" / "Inbox", first, reply, third, *unwanted, envelope=b"From \r\n").parent
    (folder / "copy.EML").write_bytes(bytes(first).replace(b"\n", b"\r\n"))
    report = memory.index(folder)
    assert (report.added, report.failed) == (3, [])
    assert "spam (1); deleted messages (1)" in report.skipped[0].reason
    one, two, three = map(memory.get, report.ids[:3])
    assert (one.speaker, one.at.isoformat()) == ("Bo Lind", "2024-03-02T23:30:00-08:00")
    assert one.text == "Kiln\n\nThe firing is on Monday.\nFrom now on we use cone six."
    assert (two.text, one.metadata["sent"], two.metadata["sent"]) == ("Kiln\n\nGood.", False, True)
    assert one.session == two.session == three.session
    assert [hit.matches[0].media.name for hit in memory.search("red", modality="image")] == ["schälchen.png"]
    memory.forget(two.id)
    with zipfile.ZipFile(tmp_path / "takeout.zip", "w") as archive:
        archive.write(folder / "Inbox", "Takeout/Mail/All mail.mbox")
    again = memory.index(tmp_path / "takeout.zip")
    assert (again.added, again.updated, again.unchanged, again.forgotten) == (0, 0, 2, 1)


def test_other_peoples_words_are_theirs_and_not_in_the_profile(memory, tmp_path):
    forward = mail("f", "See below.", ANA, BO, "Fwd: Glaze")
    forward.add_attachment(mail("g", "I am allergic to cobalt.", CYRIL))
    own, other = mail("h", "I am allergic to walnuts.", ANA, BO), mail("i", "I am allergic to prawns.")
    memory.index(mbox(tmp_path / "Sent.mbox", forward, own), mbox(tmp_path / "Inbox.mbox", other))
    voices = stretches(memory.search("cobalt")[0].record)
    assert [(one.voice.name, "cobalt" in one.words) for one in voices] == [("Ana Ruiz", False), ("Cyril Novak", True)]
    memory.consolidate()
    assert "Bo Lind" in {fact.speaker for fact in memory.facts()}
    assert "prawns" not in memory.profile().text
    assert "cobalt" not in memory.profile().text


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("iso-8859-1", "cp1252", "Das kostet 5 € für Jürgen"),
        ("iso-8859-1", "utf-8", "Grüße aus Köln"),
        ("utf-8", "cp1252", "Le café était fermé à côté de la forêt"),
        ("nonsense", "utf-8", "Grüße"),
        ("iso-2022-jp", "iso-2022-jp", "こんにちは"),
        ("koi8-r", "koi8-r", "Привет"),
    ],
)
def test_charsets_are_read_whatever_their_label(memory, label, encoding, text):
    head = "From: Lind, Bo <bo@example.org>\nDate: 2 Mar 2024 10:00 +0100\nSubject: x\n"
    head += f"Content-Type: text/plain; charset={label}\n\n"
    record = memory.add(media=[head.encode() + text.encode(encoding)])
    assert (record.speaker, record.text) == ("Lind, Bo", f"x\n\n{text}")


def test_a_senders_first_word_is_not_always_a_name():
    senders = ["The Times", "Piano School", "Mark Lind", "Cyril Novak"]
    assert named_speakers(senders, "Did Mark or cyril move the piano?")[0] == {"Mark Lind", "Cyril Novak"}


def test_who_sent_the_user_mail_is_not_the_asker():
    def said(speaker, **metadata):
        return Record("", "", datetime.now(UTC), speaker, metadata=metadata)

    received, sent = said("Bo Lind", source="mail"), said("Ana Ruiz", source="mail", sent=True)
    assert possible_askers([received, sent, said(None), said("Bo")]) == {"user"}
    assert possible_askers([sent, said("Ana"), said("Cyril")]) == {"Ana"}


def test_headers_and_html_become_text():
    assert header_text("=?utf-8?q?Gr=C3?=\n =?utf-8?q?=BCn?= und =?iso-8859-1?b?/A==?= ü") == "Grün und ü ü"
    html = """<style>p{}</style><div style="display:none">teaser</div><p>Your <b>or</b>der
    is here<br>now<img src="http://example.invalid/a"></p><table><tr><td>Clay</td><td>5&nbsp;€</td></tr></table>
    <blockquote><div>old</div></blockquote><script>x</script>"""
    assert from_html(html) == "Your order is here\nnow\n\nClay | 5 €\n\n> old"


@pytest.mark.parametrize(
    "reply",
    [
        "Yes.\n\nOn Sat, 2 Mar 2024 at 10:00, Bo Lind <\nbo@example.org> wrote:\n\n> Well?\n>> Older",
        "Am 02.03.24 um 10:00 schrieb Bo:\n> Well?\n\nYes.",
        "Yes.\n\n-----Original Message-----\nFrom: Bo\nWell?",
        "Yes.\n________________________________\nVon: Bo <bo@example.org>\nGesendet: Samstag\nAn: Ana\n\nWell?",
        "Yes.\n\nOn 2 Mar 2024, Bo wrote:\nWell?",
    ],
)
def test_quoted_history_is_left_out(reply):
    assert without_history(reply) == "Yes."


@pytest.mark.parametrize(
    "reply",
    [
        "Train:\nFrom: Ghent\nTo: Paris\nSeat: 4",
        "Look.\n\nBegin forwarded message:\n\n> From: Bo <bo@example.org>\n> Hi",
    ],
)
def test_what_only_looks_like_history_is_kept(reply):
    assert without_history(reply) == reply


def test_bad_mail_is_named_and_the_rest_is_stored(memory, tmp_path):
    sealed = mail("s", "x")
    sealed.replace_header("Content-Type", "application/pkcs7-mime")
    folder = mbox(tmp_path / "mail" / "a.mbox", b"no headers here\n", sealed, mail("t", "Fine")).parent
    (folder / "b.eml").write_bytes(bytes(range(256)))
    report = memory.index(folder)
    assert report.added == 2
    assert [one.source.rpartition("/")[2] for one in report.failed] == [
        "a.mbox, message 1",
        "a.mbox, message 2",
        "b.eml",
    ]
    assert "encrypted" in report.failed[1].reason
    with pytest.raises(MediaError, match=r"b\.eml.*headers"):
        memory.add(media=[folder / "b.eml"])


def test_mail_is_taken_by_add_and_by_the_server(memory, serve, tmp_path):
    path = mbox(tmp_path / "a.mbox", mail("a", "One"), mail("b", "Two"))
    assert memory.add("Bo's letters", [path]).text == "Bo's letters"
    assert (memory.add_many([Turn(media=[path])]).unchanged, len(memory)) == (2, 3)
    data = bytes(mail("c", "Three"))
    record = serve().post("/v1/records/upload", files={"files": ("c.eml", data)}).json()
    assert record["text"] == "Kiln\n\nThree"
    memory.forget(record["id"])
    with pytest.raises(ConflictError, match="forgotten"):
        memory.add(media=[data])


WIDGETS = (
    'Try \ue200entity\ue202["city","Ghent","Belgium"]\ue201 or \ue200url\ue202the guide\ue202https://example.org\ue201.'
    '\ue200cite\ue202turn0search1\ue201\ue200image_group\ue202{"query":["x"]}\ue201 \ue203Go.\ue204'
)


def test_chatgpts_widgets_leave_their_words_and_stored_replies_are_mended(memory, tmp_path):
    assert without_widgets(WIDGETS) == "Try Ghent or the guide. Go."
    path = tmp_path / "conversations.json"
    message = {"author": {"role": "assistant"}, "create_time": 1.7e9, "content": {"parts": [WIDGETS]}}
    path.write_text(json.dumps([{"id": "c", "current_node": "n", "mapping": {"n": {"message": message}}}]))
    [id] = memory.index(path).ids
    earlier = memory.for_namespace("earlier")
    earlier.add(WIDGETS, id=id)
    assert (earlier.index(path).updated, len(earlier), earlier.get(id).text) == (1, 1, "Try Ghent or the guide. Go.")
