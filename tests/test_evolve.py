"""`omnimem evolve`, on a small task of the user's own kind. The reflector's replies are scripted."""

import json
import random
import re
import sys

import pytest

from omnimem.programs.interface import Limits, ProgramError
from omnimem_eval.evolve import search
from omnimem_eval.evolve.commands import gated
from omnimem_eval.evolve.edits import apply_reply, change_between
from omnimem_eval.evolve.record import Run
from omnimem_eval.evolve.tasks import Attempt, cases_of, scorer_named, split
from support.make import TOY
from support.mock_endpoint import MockEndpoint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

MARKUP = "<img src=x onerror=alert(1)>"
HOOKS = "is_kept, search, weight = bool, lambda toolkit, text: toolkit.recall(text), lambda hit, _: hit['score']\n"


@pytest.fixture
def evolve(omnimem, tmp_path):
    """Each question has eight clues, so the five turns of the vector seed are too few."""
    lines = []
    for case in ("ana", "cy"):
        for topic in (f"{case}topic{number}" for number in range(3)):
            ids = [f"telling-{topic}-{number}" for number in range(8)]
            lines += [{"case": case, "id": id, "text": f"About {topic}", "at": "2024-03-02"} for id in ids]
            asked = {"case": case, "answer": "reference", "evidence": ids}
            lines += [{**asked, "question": f"{topic}{'?' * marks} {MARKUP}"} for marks in range(6)]
    (task := tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, lines)))

    def run(*options, out="run", status=0, config=TOY, start="vector"):
        common = "--out", tmp_path / out, "--store", tmp_path / "store", "--config", config, "--start", start
        common += "--score", "recall", "--static", 11
        done = omnimem("evolve", "run", task, *common, *options, status=status)
        return done.err if status else Run.load(tmp_path / out)

    return run


def patch(old, new):
    return f"Show more. {MARKUP}\n*** Begin Patch\n*** Update File: program.py\n@@\n-{old}\n+{new}\n*** End Patch"


def test_tuning_gains_on_unseen_histories_and_resumes_after_a_kill(evolve, tmp_path, monkeypatch):
    whole = evolve("--iterations", 5, out="whole")
    assert (
        whole.verdict.histories == ["cy"] and whole.verdict.seed_score.mean == 5 / 8 < whole.verdict.winner_score.mean
    )
    assert (tmp_path / "whole" / "winner.py").read_text() == whole.winner.source
    assert whole.verdict.gain.n == 9 and whole.verdict.gain_over_own.mean <= 0
    assert "telling" not in (tmp_path / "whole" / "run.json").read_text()
    with monkeypatch.context() as killing, pytest.raises(MemoryError):
        score = search.Search._score

        def die(self, one, rival):
            if one.iteration == 3:
                raise MemoryError
            score(self, one, rival)

        killing.setattr(search.Search, "_score", die)
        evolve("--iterations", 5)
    resumed = evolve("--iterations", 5)
    assert [one.source for one in resumed.candidates] == [one.source for one in whole.candidates]
    assert "another static" in evolve("--static", 2, status=1)


def test_a_small_reflector_diagnoses_and_then_changes_one_part_until_it_passes(evolve, tmp_path):
    def reply(request):
        form = request.body["response_format"]["json_schema"]["schema"]["properties"]
        count = "2" if "NameError" in request.text else "some"
        given = {
            "diagnosis": "Too many.",
            "change": "Fewer.",
            "value": 9,
            "body": ["few = hits", f"return few[:{count}]"],
        }
        return json.dumps({name: given[name] for name in form})

    source = re.sub(r"(?s)def is_kept.*?(?=def chosen)", HOOKS, gated("omnimem", Limits()))
    (start := tmp_path / "start.py").write_text(source)
    with MockEndpoint(default=reply) as server:
        run = evolve("--reflector", "mock", "--reflector-url", server.url, "--iterations", 3, start=start)
    children = {one.note.partition(" In ")[2]: one for one in reversed(run.candidates[1:])}
    logic, constant = children.pop("chosen: Fewer."), children.pop("TOP: Fewer.")
    assert not children and "NameError" in logic.faults[0] and "    return few[:2]\n" in logic.source
    assert (logic.change, logic.dropped, len(logic.scores), constant.change) == ("logic", True, 10, "constant")
    assert run.winner is None and not (tmp_path / "run" / "winner.py").exists()


def test_a_gain_that_may_be_chance_is_not_offered(evolve, omnimem, tmp_path):
    with MockEndpoint(patch("TOP = 5", "TOP = 9")) as server:
        run = evolve("--reflector", "mock", "--reflector-url", server.url, "--iterations", 1, "--test-size", 3)
    assert run.verdict.gain.low > 0 and not (tmp_path / "run" / "winner.py").exists()
    assert "Nothing is significantly better" in omnimem("evolve", "report", tmp_path / "run").out


def test_answers_score_right_minus_wrong_on_three_separate_sets_of_one_history(omnimem, tmp_path):
    asked = {"Where do I live?": "Bristol", "Which town do I live in?": "Ghent", "Who tuned the viola?": "Bo"}
    lines = [{"text": "I live in Bristol."}, *({"question": text, "answer": it} for text, it in asked.items())]
    (task := tmp_path / "task.jsonl").write_text("\n".join(map(json.dumps, [*lines, lines[1]])))
    sets = split(cases_of(str(task), None, "", []), "answer", 0.6, None)
    assert sorted(one.text for each in (sets.search, sets.choice, sets.test) for _, one in each) == sorted(asked)
    replies = {"Bristol": 1, "Leeds": -1, "Not mentioned.": 0}
    [case] = cases_of(str(task), None, "", [])
    for reply, score in replies.items():
        assert scorer_named("answer")(Attempt(case, case.questions[0], "", [], reply.strip, None, None)) == score
    omnimem("evolve", "run", task, "--out", tmp_path, "--config", TOY, "--start", "omnimem", "--iterations", 1)
    assert Run.load(tmp_path).settings["score"] == "answer"


def test_a_large_reflector_patches_repairs_and_keeps_to_its_budget(evolve):
    replies = patch("TOP = 5", "TOP = ("), patch("TOP = (", "TOP = 9"), "No idea", "Still none", patch("", "")
    with MockEndpoint(*replies) as server:
        options = "--rewrite", "--reflector", "mock", "--reflector-url", server.url, "--repairs", 1, "--max-calls", 5
        run = evolve(*options)
        assert len(evolve(*options).candidates) == 3 and len(server.requests) == 4
    _, mended, discarded = run.candidates
    assert (mended.score, mended.calls, discarded.score) == (1, 2, None) and "not valid Python" in mended.faults[0]
    assert "--max-calls" in run.stopped and run.verdict.gain.mean == 3 / 8
    shown = json.dumps(server.requests[0], default=str)
    assert "anatopic" in shown
    assert "cytopic" not in json.dumps(server.requests, default=str)


def test_only_the_reflector_is_sent_anything_and_only_the_key_named_for_it(evolve, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("HOUSE_KEY", "for-the-house")
    with MockEndpoint() as chat, MockEndpoint() as reflector:
        config = tmp_path / "chat.toml"
        config.write_text(f"extends = '{TOY}'\n[chat]\nbackend = 'openai'\nmodel = 'm'\nbase_url = '{chat.url}'")
        options = "--reflector", "mock", "--reflector-url", reflector.url, "--repairs", 0
        evolve(*options, "--iterations", 1, config=config)
        evolve(*options, "--iterations", 2, "--reflector-api-key-env", "HOUSE_KEY", config=config)
    assert [one.headers.get("authorization") for one in reflector.requests] == [None, "Bearer for-the-house"]
    assert chat.requests == []


def test_a_function_of_ones_own_scores_and_may_act(evolve, tmp_path):
    (rubric := tmp_path / "rubric.py").write_text(
        "def score(attempt):\n"
        "    attempt.write('The password is swordfish')\n"
        "    return float('swordfish' in attempt.read('password') and bool(attempt.answer()))\n"
        "def wrong(attempt):\n    return 7\n"
    )
    assert evolve("--score", f"{rubric}:score", "--iterations", 0).best().score == 1
    assert "from 0 to 1" in evolve("--score", f"{rubric}:wrong", out="other", status=1)


def test_the_inspector_shows_the_program_that_is_clicked(evolve, tmp_path, browser):
    with MockEndpoint(patch("TOP = 5", "TOP = 7")) as server:
        evolve("--reflector", "mock", "--reflector-url", server.url, "--iterations", 1)
    page = browser.new_page()
    page.goto((tmp_path / "run" / "inspector.html").as_uri())
    shown = page.locator("section:visible")
    assert "the winner" in shown.inner_text() and MARKUP in shown.inner_text()
    assert (shown.locator("del").inner_text(), shown.locator("ins").inner_text()) == ("-TOP = 5", "+TOP = 7")
    page.locator(".tree a").first.click()
    assert "The seed vector" in shown.inner_text() and page.locator("img").count() == 0
    page.locator(".plot a use").last.click()
    assert "the winner" in shown.inner_text()
    page.close()


def test_a_patch_of_any_lines_gives_the_intended_program():
    rng = random.Random(0)
    for _ in range(200):
        lines = [f"{' ' * rng.randrange(3)}line{number}" for number in range(12)]
        start = rng.randrange(1, 10)
        end = rng.randrange(start, 12)
        hunk = [f" {lines[start - 1].strip()}", *(f"-{line}" for line in lines[start:end]), "+  new"]
        reply = "\n".join(["*** Begin Patch", "@@ somewhere", *hunk, "*** End Patch"])
        assert apply_reply("\n".join(lines), reply).splitlines() == [*lines[:start], "  new", *lines[end:]]


def test_a_whole_program_stands_in_for_a_patch_that_does_not_apply():
    assert (
        apply_reply("a", patch("b", "c") + "\n```python\nclass KnowledgeBase: ...\n```") == "class KnowledgeBase: ...\n"
    )
    with pytest.raises(ProgramError, match="does not apply"):
        apply_reply("a", patch("b", "c"))


def test_constants_and_methods_alone_replace_those_of_their_names():
    program = "A = 1\nB = [\n    2,\n]\nclass KnowledgeBase:\n    def read(self):\n        return A\n    # stays\n"
    assert apply_reply(program, "```python\ndef read(self):\n    x = 1\n    return B\nB = 3\n```") == (
        "A = 1\nB = 3\nclass KnowledgeBase:\n    def read(self):\n        x = 1\n        return B\n    # stays\n"
    )
    for code, fault in {"C = 1": "nothing like 'C'", "def read(": "not valid Python"}.items():
        with pytest.raises(ProgramError, match=fault):
            apply_reply(program, f"```python\n{code}\n```")


def test_a_change_is_told_by_its_depth():
    old = "TOP = 1\nINSTRUCTION_QUERY = ''\ndef f(x):\n    return x[:2]\n"
    changes = {
        ("    return", "    'Words.'\n    # more\n    return"): None,
        ("TOP = 1", "TOP = 2"): "constant",
        (":2", ":3"): "constant",
        ("''", "'Be brief.'"): "instruction",
        ("x[:2]", "x[TOP:2]"): "logic",
    }
    assert {edit: change_between(old, old.replace(*edit)) for edit in changes} == changes
