"""Tell the code in a model's reply from its prose, so that no clean-up touches it."""

import re

_CODE = re.compile(
    r"^[ \t]*(?P<fence>```+|~~~+)[^`\n]*\n[\s\S]*?^[ \t]*(?P=fence)|(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`)",
    re.MULTILINE,
)


def code_hidden(text: str) -> str:
    """Return the text, at the same length, with each fenced block and each span of code turned into backticks."""
    return _CODE.sub(lambda code: "`" * len(code[0]), text)
