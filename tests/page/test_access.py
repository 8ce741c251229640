"""Keys and sessions."""

import json

import httpx
from playwright.sync_api import expect

from omnimem.server.keys import Grant, Keys
from page.driving import KEY, button, can_show, go, kept_by, query
from support.make import photo


def test_a_scoped_key_is_asked_for_and_opens_its_own_namespaces(memory, visit, tmp_path):
    memory.add("Not for Ana.")
    memory.for_namespace("ana").add("Her kite.", [photo(tmp_path / "kite.png", "red")])
    memory.for_namespace("work").add("Her rota.")
    page = visit(refused=[401, 403], keys=Keys({KEY: ["ana", "work", "new"]}))
    page.get_by_label("Key").fill("wrong")
    button(page, "Unlock").click()
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    page.get_by_label("Key").fill(KEY)
    button(page, "Unlock").click()
    expect(page.locator(".tile img")).to_have_js_property("naturalWidth", 64)
    expect(page.locator("#namespace option")).to_have_text(["ana", "work"])

    page.select_option("#namespace", "work")
    page.reload()
    expect(page.locator(".tile .opener")).to_have_text(["Her rota."])
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.locator("#namespace").bounding_box()["width"] > 65
    assert KEY not in kept_by(page) and page.evaluate("localStorage.length") == 0

    button(page, "Open another namespace").click()
    page.get_by_label("Name", exact=True).fill("new")
    button(page, "Open").click()
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()


def test_the_link_signs_in_and_neither_a_forgotten_file_nor_a_session_lingers(memory, visit, tmp_path):
    memory.add("Her kite.", [photo(tmp_path / "kite.png", "red")])
    memory.add("Her passport.", [photo(tmp_path / "passport.png", "blue")])
    page = visit(refused=[401, 404])
    announced = json.loads((memory.path / "server.json").read_text())
    for picture in (pictures := page.locator(".tile img")).nth(0), pictures.nth(1):
        expect(picture).to_have_js_property("naturalWidth", 64)
    passport, kite = pictures.evaluate_all("all => all.map((one) => one.src)")
    assert announced["key"] not in kept_by(page)

    go(page, "Timeline")
    button(page, "Her passport.").click()
    button(page, "Forget").click()
    button(page, "Forget it").click()
    expect(page.locator(".entry")).to_have_count(1)
    expect(page.locator("body")).not_to_contain_text("passport")
    assert page.evaluate("(address) => fetch(address).then((reply) => reply.status)", passport) == 404
    assert [can_show(page, one) for one in (kite, passport)] == [True, False]

    copied = {cookie["name"]: cookie["value"] for cookie in page.context.cookies(kite)}
    assert httpx.get(kite, cookies=copied, trust_env=False).headers["cache-control"] == "no-store"
    button(page, "Sign out").click()
    expect(button(page, "Unlock")).to_be_visible()
    assert httpx.get(kite, cookies=copied, trust_env=False).status_code == 401
    assert not can_show(page, kite) and page.evaluate("sessionStorage.length") == 0
    page.go_back()
    expect(button(page, "Unlock")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("kite")

    page.goto(f"{announced['url']}/#key={announced['key']}")  # into the open page
    expect(pictures).to_have_js_property("naturalWidth", 64)


def test_a_read_only_key_is_offered_no_way_to_write(memory, visit, tmp_path):
    memory.add("Her rota.", [photo(tmp_path / "rota.png", "red")])
    page = visit(f"/#key={KEY}", keys=Keys({KEY: Grant(frozenset({"default"}), read_only=True)}))
    query(page, "What colour was her rota?", "Ask")
    expect(page.locator(".answer p")).to_contain_text("red")
    expect(button(page, "Wrong")).to_have_count(0)
    button(page, "Her rota.").click()
    expect(page.locator("#record .text")).to_have_text("Her rota.")
    expect(page.locator("#record-body button").or_(page.get_by_role("link", name="Add"))).to_have_count(0)
    page.evaluate("location.hash = 'add'")
    expect(page.locator("#record")).to_be_hidden()
    expect(page.locator("#new-memory")).to_be_hidden()
