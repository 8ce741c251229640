"""How a question on a text is put to the reader, for an answer and for a fact alike."""

from omnimem.protocols import Prompt

REFUSAL = "unanswerable"


def reading_prompt(text: str, question: str, max_tokens: int) -> Prompt:
    """The reader is kept from declining, and says how likely it was to."""
    asked = f'Read this and answer the question. If the question is {REFUSAL}, say "{REFUSAL}".\n\n{text}\n\n{question}'
    return Prompt([asked], max_tokens=max_tokens, refusal=REFUSAL)
