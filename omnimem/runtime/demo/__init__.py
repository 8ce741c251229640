"""A short invented history. Its words name occasions; the answers are only in its media."""

from pathlib import Path

from omnimem.base.types import Turn

MEDIA = Path(__file__).parent / "media"

_HISTORY = [
    ("2024-03-02", "Meet the new lodger, who moved in this morning.", "photo-1.jpg"),
    ("2024-03-09", "I have signed up for evening classes in Portuguese.", None),
    ("2024-03-16", "This is what kept me awake through the tax return.", "photo-2.jpg"),
    ("2024-04-04", "A voicemail that I must not lose.", "voicemail.opus"),
    ("2024-04-05", "Picked up the motorcycle. Here is the bill for the repair.", "photo-3.png"),
    ("2024-04-20", "The tomatoes are finally in the ground.", None),
    ("2024-05-11", "The science museum sent its members this trailer.", "video-1.mp4"),
    ("2024-06-01", "The papers came today.", "policy.pdf"),
    ("2024-07-09", "Worth the long drive.", "launch.jpg"),
]

QUESTIONS = [
    "What kind of animal is the new lodger?",
    "What drink kept me awake through the tax return?",
    "What is the code for the side gate?",
    "What was the total on the bill for the motorcycle repair?",
    "When does the next planetarium show start?",
    "What colour is the astronaut's suit?",
    "What is my sister's name?",
    "What is the excess on my motorcycle insurance?",
    "Where was I on 9 July 2024?",
]


def turns() -> list[Turn]:
    return [
        Turn(text, [MEDIA / name] if name else [], at, id=f"demo-{number}")
        for number, (at, text, name) in enumerate(_HISTORY, start=1)
    ]
