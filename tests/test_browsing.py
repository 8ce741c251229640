"""Narrowing records down, counting them, listing their pictures and forgetting many, over HTTP."""

from omnimem import Memory, Turn
from support.make import photo, recording, video

GHENT = {"latitude": 51.05, "longitude": 3.72}


def test_filters_facets_and_pictures_agree_and_follow_every_change(memory, serve, tmp_path):
    red, green, blue = (photo(tmp_path / f"{colour}.png", colour) for colour in ("red", "green", "blue"))
    film, memo = video(tmp_path / "v.mp4", [("red", 1)]), recording(tmp_path / "m.flac", [("apple", 1)])
    memory.add_many(
        [
            Turn("East.", [red, memo, green, film], at="2024-04-01T00:30+09:00", speaker="Ana", id="east"),
            Turn("", [blue], at="2024-03-31T23:30-07:00", metadata=GHENT, id="west"),
            Turn("Old.", at="2023-01-05", speaker="Ana", metadata=GHENT, id="old"),
        ]
    )
    memory.for_namespace("other").add("Not here.", speaker="Ana", id="other")
    client = serve()

    def get(path, **params):
        return client.get(f"/v1/{path}", params=params).json()

    def listed(**params):
        return [one["id"] for one in get("records", **params)]

    def names(**params):
        return [one["media"]["name"] for one in get("pictures", **params)["pictures"]]

    assert get("records/facets") == {
        "months": {"2024-04": 1, "2024-03": 1, "2023-01": 1},
        "kinds": {"image": 2, "audio": 1, "video": 1, "text": 1},
        "speakers": {"Ana": 2},
        "places": {"Ghent, Flanders, Belgium": 2},
    }
    assert get("records/facets", speaker="Ana", place="belgium")["months"] == {"2023-01": 1}
    assert get("records/months", pictured=True) == {"2024-04": 1, "2024-03": 1}
    assert (listed(kind="image"), listed(kind="image", by_day=True)) == (["west", "east"], ["east", "west"])
    assert listed(kind="text") == listed(speaker="Ana", offset=1) == listed(during="2023") == ["old"]
    assert listed(by_day=True, after="2024-03-31", before="2024-03-31") == ["west"]
    assert listed(by_day=True, after="2024-04-01T00:00Z") == ["west"]
    assert get("records/ids", first="old", last="west") == ["west", "old"]
    assert get("records/ids", pictured=True, place="Ghent") == ["west"]

    assert get("pictures/months") == {"2024-04": 3, "2024-03": 1}
    assert names(offset=1, limit=3) == ["green.png", "v.mp4", "blue.png"]
    assert names(start="west", offset=-1) == ["v.mp4", "blue.png"]
    assert names(kind="image", offset=1) == ["green.png", "blue.png"]
    assert names(kind="audio") == names(offset=9) == []
    for wrong in ({"kind": "photo"}, {"place": "?"}, {"person": "Ana"}, {"during": "March"}, {"first": "old"}):
        assert client.get("/v1/records/ids", params=wrong).status_code in (400, 422)

    memory.update("old", speaker="Ben")
    with Memory(memory.path) as elsewhere:
        elsewhere.update("west", at="2022-02-02")
    assert get("records/facets", kind="image")["months"] == {"2024-04": 1, "2022-02": 1}
    assert get("records/facets")["speakers"] == {"Ana": 1, "Ben": 1}

    body = {"ids": ["east", "west", "west", "other", "unknown"]}
    loss = {"records": 2, "with_words": 1, "files": {"image": 3, "audio": 1, "video": 1}, "events": 0}
    assert client.post("/v1/records/forget", json={**body, "dry_run": True}).json() == loss and len(memory) == 3
    assert client.post("/v1/records/forget", json=body).json() == loss
    assert get("records/ids") == ["old"] and get("records/ids", namespace="other") == ["other"]
    assert client.post("/v1/records", json={"text": "Again.", "id": "east"}).status_code == 409
