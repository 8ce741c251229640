"""Write LongMemEval's questions, from the layout of `omnimem eval outside`, in the benchmark's own layout.

python scripts/to_longmemeval.py FOLDER FILE
"""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from more_itertools import map_reduce


def instance(asked: dict[str, Any], turns: list[dict[str, Any]]) -> dict[str, Any]:
    sessions = map_reduce(turns, lambda turn: turn["session"])
    return {
        "question_id": asked["history"] + "_abs" * (asked["kind"] == "unanswerable"),
        "question_type": asked["kind"],
        "question_date": _date(asked["now"]),
        **{key: asked[key] for key in ("question", "answer", "accept")},
        "haystack_session_ids": list(sessions),
        "haystack_dates": [_date(session[0]["at"]) for session in sessions.values()],
        "haystack_sessions": [
            [
                {"role": one["speaker"], "content": one["text"], "has_answer": one["id"] in asked["clues"]}
                for one in said
            ]
            for said in sessions.values()
        ],
    }


def _date(text: str) -> str:
    return f"{datetime.fromisoformat(text):%Y/%m/%d (%a) %H:%M}"


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


if __name__ == "__main__":
    folder, target = map(Path, sys.argv[1:])
    histories = map_reduce(_lines(folder / "turns.jsonl"), lambda turn: turn["history"])
    questions = _lines(folder / "questions.jsonl")
    target.write_text(json.dumps([instance(one, histories[one["history"]]) for one in questions]))
