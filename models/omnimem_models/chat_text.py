"""What chat models write into plain text: their reasoning, and tool calls where there are no native ones."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from omnimem.base.prompts import code_hidden
from omnimem.protocols import Call, Part, Prompt, Reply, Tool

_OFFER = "Only if the answer is not written in the evidence, reply with one of these calls and nothing else:"
_CALL = re.compile(r"[`\s]*(?P<name>\w+)\((?P<arguments>.{1,500})\)[`\s.\[\]\d]*")
_JSON_CALL = re.compile(
    r'(?:[`\s]|json|<tool_call>)*{\s*"name": ?"(?P<name>\w+)",'
    r'\s*"(?:arguments|parameters)":\s*(?P<arguments>{.*?})\s*}',
    re.DOTALL,
)
_TAG = re.compile(r"</?(?:think|thinking|thought|reasoning|seed:think)>|\[/?THINK\]", re.IGNORECASE)
_QUOTED = re.compile(r"([`\"'])\1")
_IN_SENTENCE = re.compile(r"[\w,] [ .,;:)]|\([ )]")


def in_plain_text(prompt: Prompt) -> Prompt:
    """The same prompt, with its tools described in the instructions and their results after its parts."""
    offers = [f"{tool.name}({', '.join(tool.parameters)}): {tool.description}" for tool in prompt.tools]
    system = "\n".join([prompt.system, _OFFER, *offers]).lstrip() if offers else prompt.system
    return replace(prompt, parts=[*prompt.parts, *_results(prompt)], system=system, tools=(), results=())


def with_calls(reply: Reply, tools: Sequence[Tool]) -> Reply:
    """A reply that is only a call of a tool becomes that call, as does one that begins with its JSON."""
    if (found := _JSON_CALL.match(reply.text)) and found["name"] in (one.name for one in tools):
        return replace(reply, text="", calls=(Call(found["name"], json_arguments(found["arguments"])),))
    found = _CALL.fullmatch(reply.text)
    tool = next((one for one in tools if found and one.name == found["name"]), None)
    if not (found and tool):
        return reply
    return replace(reply, text="", calls=(Call(tool.name, _arguments(found["arguments"], [*tool.parameters])),))


def json_arguments(written: str) -> dict[str, object]:
    """What is no JSON object counts as no arguments, so that the tool can tell the model what is missing."""
    try:
        arguments = json.loads(written)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _results(prompt: Prompt) -> Iterator[Part]:
    for result in prompt.results:
        arguments = json.dumps([*result.call.arguments.values()], ensure_ascii=False)[1:-1]
        yield f"You called {result.call.name}({arguments})\nResult: {result.text}"
        yield from result.media


def _arguments(written: str, names: Sequence[str]) -> dict[str, object]:
    """What is no list of Python literals is taken as one string, as in `search(boat last May)`."""
    try:
        call = ast.parse(f"_({written})", mode="eval").body
        if not isinstance(call, ast.Call):
            raise ValueError(written)
        given = dict(zip(names, map(ast.literal_eval, call.args), strict=False))
        given |= {str(one.arg): ast.literal_eval(one.value) for one in call.keywords}
        json.dumps(given)
    except (SyntaxError, ValueError, TypeError):
        return {names[0]: written}
    return given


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
