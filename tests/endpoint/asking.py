"""The prompts that these tests send."""

from omnimem.protocols import Clip, Picture, Prompt, Tool

KEY = "sk-test-0123456789abcdef"
QUESTION = Prompt(["Where is the kayak?"], system="Be brief.", max_tokens=50)
ALBUM = Prompt(["Photos:", Picture(b"1"), Picture(b"2"), Picture(b"3"), "What do they show?"], "Be brief.")
SCENE = Prompt([Picture(b"1"), Clip(b"2"), "What happens?"])
SEARCH = Tool("search", "Search the memory.", {"words": {"type": "string"}})


def ask(chat, prompt=QUESTION):
    (reply,) = chat.complete([prompt])
    return reply
