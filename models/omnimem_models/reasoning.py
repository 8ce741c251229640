"""Separates a model's answer from the reasoning it wrote on the way there."""

import re

from omnimem.base.prompts import code_hidden

_TAG = re.compile(r"</?(?:think|thinking|thought|reasoning|seed:think)>|\[/?THINK\]", re.IGNORECASE)
_QUOTED = re.compile(r"([`\"'])\1")
_IN_SENTENCE = re.compile(r"[\w,] [ .,;:)]|\([ )]")


def strip_reasoning(text: str) -> str:
    """Return what stands outside think blocks, which may be nothing.

    Some chat templates put the opening tag into the prompt, so a closing tag on its own discards
    all before it. A block that is never closed runs to the end of the text. A tag that the answer
    only speaks of, in code, in quotes or as a word of a sentence, is part of the answer.
    """
    answer, start, thinking = "", 0, False
    for tag in _TAG.finditer(text):
        before, after = text[start : tag.start()], text[tag.end() : tag.end() + 1] or "."
        is_closing = tag[0][1] == "/"
        if _QUOTED.fullmatch(before[-1:] + after):
            continue
        if thinking:
            thinking = not is_closing
        elif _IN_SENTENCE.search(before[-2:] + after) or code_hidden(text[start:])[len(before)] == "`":
            continue
        else:
            answer, thinking = "" if is_closing else answer + before, not is_closing
        start = tag.end()
    return (answer if thinking else answer + text[start:]).strip()
