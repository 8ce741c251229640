"""The text that HTML shows, for pages, books and mail alike. Nothing that it names is fetched, and no script is run."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

CELL, LINE, PARAGRAPH = range(3)
HEADINGS = {"title", "h1", "h2", "h3", "h4", "h5", "h6"}

_UNSEEN = (
    "script, style, template, noscript, svg, iframe, nav, select, rt, "
    "[hidden], [style*='display:none' i], [style*='display: none' i]"
)
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i", "ins"),
    *("kbd", "label", "mark", "nobr", "q", "ruby", "s", "samp", "small", "span", "strike", "strong", "sub", "sup"),
    *("time", "tt", "u", "var", "wbr", "-comment"),
}
_GAPS = {"td": CELL, "th": CELL, **dict.fromkeys([*HEADINGS, "p", "table", "ul", "ol", "hr", "pre"], PARAGRAPH)}
_SELF_CLOSED = re.compile(r"<(title|script|style|textarea|iframe)\b[^<>]*/>")  # HTML would put the rest inside


class Run(NamedTuple):
    """Unbroken text, with the block that holds it, the `gap` before it, and how many quotations it lies in."""

    block: "LexborNode"
    text: str
    gap: int
    quoted: int


def parsed(html: str) -> "LexborHTMLParser":
    """Return the tree, without what a reader does not see."""
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(_SELF_CLOSED.sub("", html))
    for node in reversed(tree.css(_UNSEEN)):
        node.decompose(recursive=False)
    return tree


def runs(
    root: "LexborNode", is_whole: Callable[["LexborNode"], bool] = lambda node: False, with_alt: bool = True
) -> Iterator[Run]:
    """Yield the runs in their order. A block that `is_whole` is not entered, but yielded without text."""
    words, gap, quoted = list[str](), CELL, 0
    todo: list[tuple[LexborNode | None, LexborNode]] = [(None, root), (root, root)]  # None ends its block
    while todo:  # pages can be nested more deeply than Python's calls
        node, block = todo.pop()
        tag = (block if node is None else node).tag or ""
        if node is not None and tag in ("-text", "img"):
            words.append(
                f" {node.attributes.get('alt') or ''} " * with_alt if tag == "img" else node.text_content or ""
            )
            continue
        if node is None or not (tag in _INLINE or ":" in tag):  # Office marks up words with tags like <st1:city>
            text, words = "".join(words), []
            if text.strip():
                yield Run(block, text if block.tag == "pre" else " ".join(text.split()), gap, quoted)
                gap = CELL
            gap = min(PARAGRAPH, gap + (node is not None)) if tag == "br" else max(gap, _GAPS.get(tag, LINE))
            quoted += (tag == "blockquote") * (-1 if node is None else 1)
            if node is None:
                continue
            if is_whole(node):
                yield Run(node, "", gap, quoted)
                continue
            todo.append((None, block := node))
        todo += [(child, block) for child in reversed([*node.iter(include_text=True)])]
