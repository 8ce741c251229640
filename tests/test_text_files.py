import random
from pathlib import Path

import pytest

from omnimem.base.errors import InputError
from omnimem.base.text_files import read_lines, read_text

UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.fixture
def read(tmp_path):
    def write_and_read(data):
        path = tmp_path / "note.txt"
        path.write_bytes(data)
        return read_text(path)

    return write_and_read


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize(
    "text", ["", "Hi there", "Zoë paid €12 🎂\n", "Привет, это я", "明天的会议下午三点开始，请不要迟到。\n"]
)
def test_unicode_is_read_with_or_without_a_mark(read, encoding, mark, text):
    assert read((mark + text).encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Café at noon"),
        ("cp1252", "Price: £5"),
        ("cp1252", "Dentist is Dr. Müller, appointment on 14 March."),
        ("cp1252", "Kiln fired to 1240°C."),
        ("cp1252", "São Paulo trip with João"),
        ("cp1252", "Zoë paid €12 for the crème brûlée."),
        ("cp1252", "Mañana iré al médico con mi niño."),
        ("cp1250", "Zażółć gęślą jaźń, proszę pana, to jest bardzo ważne."),
        ("cp1250", "Zítra v půl třetí přijde řemeslník opravit střechu."),
        ("cp1250", "Klíče jsou u sousedky."),
        ("cp1250", "A kulcs a szőnyeg alatt van."),
        ("cp1250", "Mâine mergem la piaţă să cumpărăm brânză şi roşii."),
        ("cp1250", "Jutro idę do lekarza, potem kupię mąkę."),
        ("iso8859-2", "Zítra přijde Šárka, že půjdeme na houby."),
        ("cp1254", "Yarın sabah dişçiye gideceğim."),
        ("cp1254", "Süt, yoğurt ve şeker al"),
        ("cp1253", "Το κλειδί είναι κάτω από το χαλί."),
        ("cp1255", "המפתח נמצא מתחת לשטיח"),
        ("cp1257", "Rytoj važiuosiu į Klaipėdą pas močiutę."),
        ("koi8-r", "Ключ лежит под ковриком."),
        ("cp1251", "Привет, это гараж. Ваш мотоцикл готов."),
        ("shift_jis", "明日の会議は午後三時からです。"),
        ("gbk", "明天的会议下午三点开始，请不要迟到。"),
    ],
)
def test_legacy_encodings_are_recognised(read, encoding, text):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_line_ends_are_normalised(read, encoding):
    assert read("one\r\n\r\ntwo\rthree\n".encode(encoding)) == "one\n\ntwo\nthree\n"


def test_terminal_colours_are_still_text(read):
    assert read(b"\x1b[1mdone\x1b[0m\x0c") == "\x1b[1mdone\x1b[0m\x0c"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("crème brûlée\nthé".encode()[:-1], "line 2 is not valid UTF-8"),
        ("Monday\ncrème brûlée".encode() + b"\xff and tea", "line 2 is not valid UTF-8"),
        ("one\ntwo\nthree".encode("utf-16")[:-1], "line 3 is not valid UTF-16"),
    ],
)
def test_damage_is_located_rather_than_read_as_another_encoding(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


@pytest.mark.parametrize(
    "data",
    [
        (Path(__file__).parent / "data" / "thank_you.opus").read_bytes(),
        bytes(64),
        bytes(range(1, 8)) * 5,
        random.Random(0).randbytes(2000),
        random.Random(0).randbytes(2000).replace(b"\0", b""),
    ],
    ids=["audio", "zeros", "controls", "noise", "noise without zeros"],
)
def test_binary_files_are_refused(read, data):
    with pytest.raises(InputError, match=r"note\.txt: it is binary.*Save it as UTF-8"):
        read(data)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.txt: No such file.*Check the path"):
        read_text(tmp_path / "gone.txt")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match=tmp_path.name):
        read_text(tmp_path)


def test_a_stray_nul_does_not_make_it_utf16(read):
    with pytest.raises(InputError, match="binary, or has a stray NUL in line 1"):
        read(b"Dentist is on the\0 high street")


@pytest.mark.parametrize("text", ["Call +ZeVnLIqe- now", "~{ab~}", '<meta charset="windows-1251"> Zoë'])
def test_utf8_that_resembles_another_encoding_is_left_alone(read, text):
    assert read(text.encode()) == text


@pytest.mark.parametrize("start", ["a" * 70, "a" + "ř" * 70], ids=["plain", "cut within a character"])
def test_accents_far_into_a_long_file_are_read(read, tmp_path, monkeypatch, start):
    monkeypatch.setattr("omnimem.base.text_files._HEAD_BYTES", 64)
    lines = [start, "a" * 300_000, "Zoë"]
    assert read("\n".join(lines).encode()).split("\n") == lines == list(read_lines(tmp_path / "note.txt"))


def test_a_legacy_encoding_is_told_by_its_accents_however_late_they_come(read):
    text = "See you at the station at noon.\n" * 9000 + "Zítra v půl třetí přijde řemeslník opravit střechu.\n" * 3
    assert read(text.encode("cp1250")) == text
