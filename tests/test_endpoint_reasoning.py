import pytest

from omnimem_models.chat_text import strip_reasoning


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        (" Paris.\n", "Paris."),
        ("<think>\nLyon?\n</think>\n\nParis.", "Paris."),
        ("Lyon? No.</think>Paris.", "Paris."),
        ("<think>Lyon? Or", ""),
        ("<think>Lyon?</think>", ""),
        ("Paris.<think>Unless", "Paris."),
        ("<think>a</think>Paris, <think>b</think>France.", "Paris, France."),
        ("<think><think>Lyon?</think>Paris.", "Paris."),
        ("[THINK]Lyon?[/THINK]Paris.", "Paris."),
        ("<Thinking>Lyon?</Thinking>Paris.", "Paris."),
        ("I think 1 < 2, and <b>so</b> do you.", "I think 1 < 2, and <b>so</b> do you."),
    ],
)
def test_only_the_answer_is_left(written, answer):
    assert strip_reasoning(written) == answer


@pytest.mark.parametrize(
    "answer",
    [
        "Wrap it in `<think>` tags.",
        "Use the <reasoning> element, and end it with </reasoning>.",
        'It stops at "</think>" every time.',
        "Run `grep '<think>x' log`.",
        "The template:\n```xml\n<thought>\n{plan}\n</thought>\n```\nThat is all.",
    ],
)
def test_a_tag_that_is_only_spoken_of_stays(answer):
    assert strip_reasoning(answer) == answer
    assert strip_reasoning(f"<think>A stray ` and `</think>`, so yes </think> {answer}") == answer
