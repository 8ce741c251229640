"""Whose words a turn holds, and whom a question names.

A speaker may pass on the words of others: forwarded, quoted, pasted or attached. The text itself says whose they are,
so this holds for a turn from any source, and survives an export.
"""

import calendar
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from omnimem.base.types import Record
from omnimem.base.voices import is_other
from omnimem.sources.parsing import INVISIBLE

MAIL, CALENDAR = "mail", "calendar"
"""The `source` in the metadata of mails and of events, with which their ids begin too."""
ONESELF, _ADDRESSEE = re.compile(r"\b(?:I|[Mm]y|me)\b"), re.compile(r"(?i)\b(?:your?|assistant)\b")
ROLE = re.compile(r"^(user|assistant): ?", re.IGNORECASE | re.MULTILINE)
"""How a turn that holds a whole round of a chat marks its two sides."""
_PLACEHOLDER = re.compile(r"< ?(?:image|audio|video) ?>", re.IGNORECASE)
_FORWARDED = (
    "forwarded|weitergeleitete?|reenviad[oa]|transféré|encaminhad[oa]|inoltrato|doorgestuurd|переслано|пересланное"
)
_ORIGINAL = "original|ursprüngliche|d'origine|originale|oorspronkelijk"
_LABEL = re.compile(
    rf"(?i)\[forwarded from (?P<name>.+)\]$|\[forwarded from (?P<inline>[^\]]+)\]"
    rf"|[\[<(](?:\w+ )?(?:{_FORWARDED})(?: \w+){{0,3}}[\]>)]:?"
    rf"|[*_]?(?:{_FORWARDED})(?: many times| message)?[*_]?(?::|$)"
)
_RULE = re.compile(
    rf"(?i)-{{2,}} ?(?:\w+ )?(?:{_FORWARDED}|{_ORIGINAL})\b[^-]{{0,80}}--+$|(?:\w+ ){{1,2}}(?:{_FORWARDED})n? \w+ ?:$"
    r"|forwarded (?:message )?from (?P<name>[^:]{1,80})(?::|(?<![.!?])$)|(?:fwd|fw):"
)
_FROM = re.compile(r"(?i)\**(?:from|von|de|da|van|от) ?:\**(.+)")
_FIELD = re.compile(r"\**[^\W\d][\w-]{0,15} ?:")
_OF_MAIL = re.compile(r"(?im)\w@\w|^\W*(?:subject|sent|betreff|objet|asunto|assunto|oggetto|onderwerp|тема) ?:")
_OF_ONESELF = r'["“„«](?=[^"“”»]{0,500}\b(?:I|[Mm][ey]|[Ww]e|[Oo]ur)\b)'  # unlike a title, as in: wrote "Emma"
_SAID = "said|says|texted|told|replied|answered"
_WROTE = re.compile(
    r" (?:wrote|writes|a écrit|escribió|escreveu|ha scritto|написала?|пишет"
    rf"|(?<![Tt]hat )(?<!being )(?P<spoken>{_SAID}|sent(?=(?: \w+){{0,2}}(?::$|[:,] ?[\"“„«]))))"
    rf"(?: (?:to )?(?:me|us|this|back)){{0,2}}(?: ?:|,(?= ?[\"“„«])|(?= {_OF_ONESELF}))"
    r"| (?:schrieb|schreef) (?P<after>[^:]{1,150}):$"
    r"|\b(?i:message|e?-?mail|text|quote) from (?P<sender>[^:.!?]{1,60}):(?= |$)"
)
_NAME = r"[^\W\d_a-z][\w'-]{0,30}(?: [^\W\d_a-z][\w'-]{0,30}){0,2}"
_CREDITED_AFTER = re.compile(
    rf'(?P<speech>["“„«][^"“”»]{{1,2000}}["“”»]),? (?:(?:{_SAID}|wrote|[\u2013\u2014-]) ?(?P<name>{_NAME})'
    rf"|(?P<subject>{_NAME}|s?he|they) (?:{_SAID}|wrote))(?: (?:to )?(?:me|us))?(?:[.,]|$)"
)
_SENTENCE_END = re.compile(r"(?<=\w{3}[.!?]) ")
_ADDRESS = re.compile(r"\s*[<\[(][^<\[(]{0,100}@.*")
_SPEECH = re.compile(r'\s*["“„«][^"“”»]*["“”»]')
_DAY, _CLOCK = r"\d{1,4}[./-]\d{1,2}(?:[./-]\d{1,4})?\.?", r"\d{1,2}[:.]\d\d(?:[:.]\d\d)?(?: ?[AaPp]\.? ?[Mm]\.?)?"
_STAMP = rf"(?:{_DAY},? (?:\w{{1,3}} )?{_CLOCK}|{_CLOCK},? {_DAY})"
_COPIED = re.compile(rf"(?:\[{_STAMP}\]|(?P<bare>{_STAMP}) [-\u2013]) (?P<name>[^:]{{1,100}}):(?: |$)")
_COPIED_ABOVE = re.compile(rf"(?P<name>[^\[\]]{{1,100}}), \[{_STAMP}\]:?$")
_DOCUMENT = re.compile(r"(?:\A|\n\n)\[[^\n]{1,200}\]\n")
_LINE = re.compile(r"(?i)(?:(?P<role>user|assistant):)?(?P<quotes>(?: {0,3}>(?=[\s>\"“*]|[^\W\d_]|$))*)\s*(?P<body>.*)")
_PLAIN = str.maketrans(dict.fromkeys("\t\xa0\u202f\u2007\u2009\u3000" + INVISIBLE, " "))
_ONESELF = ("i", "we")
_NO_NAMES = {
    *(*calendar.day_name, *calendar.month_name, "AM", "PM", "Then", "And", "But", "So", "Today", "Yesterday"),
    *("He", "She", "They", "You", "It", "That", "Someone", "My", "Our", "The"),
}
_SMALL_WORDS = ("A", "An", "At", "In", "On", "To", "For", "No", "Your", "We", "What", "When", "Who", "How")
_HEADER_LINES, _LEAD_CHARACTERS, _NAME_CHARACTERS = 8, 200, 200


def named_speakers(speakers: Iterable[str], question: str) -> tuple[set[str], str]:
    """Return the speakers whom a question names, in full or by first name, and the question without them."""
    named, rest, lowered = set(), question, question.lower()
    for speaker in speakers:
        if (words := speaker.split()) and words[0].lower() in lowered:
            first = words[0] if len(words) == 1 or _may_be_name(words[0], question) else speaker
            name = re.compile(rf"(?<!\w)(?:{re.escape(speaker)}|{re.escape(first)})(?:['\u2019]s)?(?!\w)", re.I)
            if name.search(question):
                named.add(speaker)
                rest = name.sub("", rest)
    return named, " ".join(rest.split()) if named and re.search(r"\w", rest) else question


def _may_be_name(word: str, question: str) -> bool:
    """Whether the first word of a speaker names them here. Mail comes from "The Times" and from "Piano School"."""
    from lemminflect import getAllLemmas

    is_common = word.capitalize() in (*_NO_NAMES, *_SMALL_WORDS) or getAllLemmas(word.lower())
    return not is_common or bool(re.search(rf"\w {re.escape(word.capitalize())}\b", question))


def is_personal(question: str) -> bool:
    """Whether people ask about themselves. The answer is then in their own words, not in an assistant's."""
    return bool(ONESELF.search(question)) and not is_addressed(question)


def is_addressed(question: str) -> bool:
    """Whether it speaks to, or of, the assistant."""
    return bool(_ADDRESSEE.search(question))


def is_assistant(speaker: str | None) -> bool:
    return (speaker or "").casefold() == "assistant"


def is_received(record: Record) -> bool:
    """Whether it is someone else's mail. Its "I" is not the user, but its "you" is."""
    return record.metadata.get("source") == MAIL and not record.metadata.get("sent")


def is_event(record: Record) -> bool:
    return record.metadata.get("source") == CALENDAR and record.id.startswith(f"{CALENDAR}-")


def role_of(record: Record) -> str:
    """Return a record's speaker, which is "user" if it has none or is a mail that the user sent."""
    is_sent = record.metadata.get("source") == MAIL and record.metadata.get("sent")
    return "user" if is_sent else record.speaker or "user"


def possible_askers(records: Sequence[Record]) -> set[str]:
    """Return the speakers who may be the "I" of a question: not an assistant, nor anyone who sent the user mail."""

    def first_name(speaker: str | None) -> str:
        return (speaker or "").partition(" ")[0]

    mail = [one for one in records if one.metadata.get("source") == MAIL]
    others = {first_name(one.speaker) for one in mail if is_received(one)}
    own = {first_name(one.speaker) for one in mail if not is_received(one)}
    rest = (one for one in records if one not in mail and not (is_event(one) or is_assistant(one.speaker)))
    speakers = {one.speaker or "user" for one in rest if first_name(one.speaker) not in others - own}
    return {one for one in speakers if first_name(one) in own} or speakers


def begins_forward(line: str) -> bool:
    """Whether a line of a mail announces a forwarded one."""
    return bool(_RULE.match(line) and re.search(f"(?i){_FORWARDED}", line))


def unmarked(text: str) -> str:
    """Return the text without the role labels and media placeholders of a chat log."""
    return _PLACEHOLDER.sub("", ROLE.sub("", text))


class Voice(NamedTuple):
    """Who wrote some words. Of words that are `passed_on`, the `name` is None if it is not known."""

    name: str | None
    passed_on: bool = False


@dataclass(frozen=True)
class Stretch:
    """A part of a record's text in one voice. Its `words` lack the marks and headers that say whose they are."""

    start: int
    end: int
    voice: Voice
    words: str


_UNKNOWN = Voice(None, passed_on=True)


def as_forwarded(text: str, author: str) -> str:
    """Return the text of a message that was forwarded whole, with its media. `author` may be empty."""
    name = " ".join(author.split())
    return f"[Forwarded{f' from {name}' if name else ''}]\n{text}".rstrip("\n")


def as_quotation(text: str) -> str:
    """Return the text with `>` before each line."""
    return "".join(f"> {line}" for line in text.splitlines(keepends=True))


def label_length(text: str) -> int:
    """Return how many characters at the start of a message only say that it was forwarded."""
    line = text.partition("\n")[0].translate(_PLAIN)
    found = _LABEL.match(line.rstrip(), len(line) - len(line.lstrip()))
    return found.end() if found else 0


def comparable(text: str) -> str:
    """Return what is left of a text without its label, its `>` and its spaces, to compare it by."""
    return "".join(text[label_length(text) :].replace(">", "").split())


def stretches(record: Record) -> list[Stretch]:
    """Return the whole of a record's text, cut wherever the voice changes."""
    text = record.text
    document = _DOCUMENT.search(text) if record.metadata.get("source") == "claude" else None
    cuts = list(_Reader(text[: document.start()] if document else text, Voice(record.speaker)).cuts())
    cuts += [_Cut(document.start(), _UNKNOWN)] if document else []
    found = []
    pieces = zip(cuts, [*(cut.place for cut in cuts[1:]), len(text)], strict=False)
    for voice, group in groupby(((cut, end) for cut, end in pieces if cut.place < end), key=lambda one: one[0].voice):
        run = list(group)
        words = "".join(text[cut.place : end] for cut, end in run if cut.is_words)
        found.append(Stretch(run[0][0].place, run[-1][1], voice, words))
    return found


def voice_of_media(record: Record, heard: str | None = None) -> Voice:
    """Return who made a record's attachments: who is `heard` in them, else its speaker, unless it was forwarded."""
    if is_other(heard):
        return Voice(heard, passed_on=heard != record.speaker)
    return stretches(record)[0].voice if label_length(record.text) else Voice(record.speaker)


class _Cut(NamedTuple):
    """From `place` on, a text is in this voice: its words, or else a mark or header."""

    place: int
    voice: Voice
    is_words: bool = True


class _Reader:
    """Goes through a text line by line, and keeps track of who speaks at each depth of `>`."""

    def __init__(self, text: str, speaker: Voice) -> None:
        self._lines = [found for line in text.translate(_PLAIN).split("\n") if (found := _LINE.match(line))]
        self._bodies = [line["body"].rstrip() for line in self._lines]
        self._speaker = speaker
        self._is_assistant = (speaker.name or "").casefold() == "assistant"
        self._is_diary = speaker.name is None and bool(_COPIED.match(text))
        self._is_log = bool(self._lines[0]["role"])
        self._voices = [speaker]
        self._of_paragraph: Voice | None = None
        self._paragraph_start = 0
        self._announced = _UNKNOWN
        self._header_end = 0

    def cuts(self) -> Iterator[_Cut]:
        """What an assistant says is its own, whatever it quotes or drafts."""
        start = 0
        for number, line in enumerate(self._lines):
            if (role := line["role"]) and (self._is_log or not self._voices[0].passed_on):
                self._is_assistant = role.casefold() == "assistant"
                self._voices, self._of_paragraph = [self._speaker], None
            if self._is_assistant:
                yield _Cut(start, self._speaker)
            else:
                self._enter(number)
                cuts = self._cuts_in(number)
                if margin := line.start("body"):
                    yield _Cut(start, cuts[0].voice, is_words=False)
                yield from (_Cut(start + margin + place, voice, is_words) for place, voice, is_words in cuts)
            start += len(line.string) + 1

    def _enter(self, number: int) -> None:
        depth = self._depth(number)
        if depth != len(self._voices) - 1 or (not self._bodies[number] and number > self._paragraph_start):
            self._of_paragraph = None
        del self._voices[depth + 1 :]
        while len(self._voices) <= depth:
            self._voices.append(self._announced)
            self._announced = _UNKNOWN

    def _cuts_in(self, number: int) -> list[_Cut]:
        body, voice = self._bodies[number], self._of_paragraph or self._voices[-1]
        if number < self._header_end or not body:
            return _headed(voice, len(body))
        if found := _LABEL.match(body):
            return _headed(self._for_the_rest(_named(found["name"] or found["inline"])), found.end())
        if found := _RULE.match(body):
            author = self._sender(self._next(number)) or _named(found["name"])
            return _headed(self._for_what_follows(number, author), found.end())
        if sender := self._sender(number):
            fields = takewhile(_FIELD.match, self._bodies[number : number + _HEADER_LINES])
            self._header_end = number + len(list(fields))
            return _headed(self._for_the_rest(sender), len(body))
        if (found := _COPIED.match(body)) and not (found["bare"] and self._is_diary):
            self._of_paragraph = _UNKNOWN  # a next line may be the pasted message's, or the speaker's remark
            return _headed(_named(found["name"]), found.end())
        if found := _COPIED_ABOVE.match(body):
            self._of_paragraph = _named(found["name"])
            return _headed(self._of_paragraph, found.end())
        return self._reported(number, voice)

    def _reported(self, number: int, voice: Voice) -> list[_Cut]:
        """Cut a line at each "Cyril wrote:". His words end with their quotation marks, or else with the paragraph."""
        body, cuts = self._bodies[number], [_Cut(0, voice)]
        while found := _WROTE.search(body, cuts[-1].place):
            lead = _SENTENCE_END.split(body[max(cuts[-1].place, found.start() - _LEAD_CHARACTERS) : found.start()])[-1]
            author = _subject(found["after"] or found["sender"] or lead, voice)
            speech = _SPEECH.match(body, found.end())
            cuts += [_Cut(found.start() - len(lead), author, author == voice), _Cut(found.end(), author)]
            if speech:
                cuts.append(_Cut(speech.end(), voice))
                continue
            if found.end() < len(body):
                self._of_paragraph = author
            elif found["spoken"] and not self._is_above_quotation(number):
                self._of_paragraph, self._paragraph_start = author, self._next(number)
            else:
                self._for_what_follows(number, author)
            break
        if len(cuts) == 1:
            cuts += _credited_after(body, voice)
        return [cut for cut, after in pairwise(cuts) if cut.place < after.place] + cuts[-1:]

    def _for_what_follows(self, number: int, author: Voice) -> Voice:
        """A line announces the `>` quotation below it, or without one all the rest."""
        if not self._is_above_quotation(number):
            return self._for_the_rest(author)
        self._announced = author
        return author

    def _is_above_quotation(self, number: int) -> bool:
        return self._depth(self._next(number)) > self._depth(number)

    def _for_the_rest(self, author: Voice) -> Voice:
        self._voices[-1], self._of_paragraph = author, None
        return author

    def _sender(self, number: int) -> Voice | None:
        """Return whom a mail is from, if its header begins on this line."""
        if not (found := _FROM.match(self._bodies[number])):
            return None
        header = "\n".join(takewhile(_FIELD.match, self._bodies[number : number + _HEADER_LINES]))
        is_announced = any(_RULE.match(line) for line in self._bodies[max(0, number - 2) : number])
        return _named(found[1]) if is_announced or _OF_MAIL.search(header) else None

    def _next(self, number: int) -> int:
        """Return the next line that is not empty, or without one this line."""
        return next((later for later in range(number + 1, len(self._lines)) if self._bodies[later]), number)

    def _depth(self, number: int) -> int:
        return self._lines[number]["quotes"].count(">")


def _headed(voice: Voice, length: int) -> list[_Cut]:
    return [_Cut(0, voice, is_words=False), _Cut(length, voice)]


def _credited_after(line: str, voice: Voice) -> Iterator[_Cut]:
    """Cut a line around each `"…," said Cyril`."""
    for found in _CREDITED_AFTER.finditer(line):
        author = _subject(found["name"] or found["subject"], voice)
        if author != voice and (found["speech"][-2] in ".,!?" or re.match(_OF_ONESELF, found["speech"])):
            yield from (_Cut(found.start(), author), _Cut(found.end("speech"), author, False), _Cut(found.end(), voice))


def _named(written: str | None) -> Voice:
    """Of "Cyril <c@example.org>" the name is Cyril. An address alone is a name too."""
    name = _ADDRESS.sub("", written or "").strip(" ~*") or (written or "").strip(" <>")
    name = name[1:-1] if name[:1] == name[-1:] == '"' else name
    return Voice(" ".join(name.split())[:_NAME_CHARACTERS] or None, passed_on=True)


def _subject(lead: str, voice: Voice) -> Voice:
    """Return who is meant in "On Monday Cyril Novak wrote": the capitalised words at its end. "I" is `voice`."""
    words = _ADDRESS.sub("", lead).rpartition(",")[2].split()
    if words and words[-1].casefold() in _ONESELF:
        return voice
    name = takewhile(lambda word: word[0].isupper() and word not in _NO_NAMES, reversed(words))
    return _named(" ".join(reversed(list(name))))
