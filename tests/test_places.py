"""Positions become places, which can be searched for, filtered by and asked about."""

import pytest
from PIL import ExifTags, Image

from omnimem import InputError
from omnimem.base.places import locate
from support.make import photo

ALFAMA, PORTO, GHENT, ATLANTIC = (38.711, -9.128), (41.146, -8.611), (51.054, 3.725), (0.5, -30.0)


def taken(path, colour, position, day):
    exif, tag = Image.Exif(), ExifTags.GPS
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{day.replace('-', ':')} 12:00:00"
    exif[ExifTags.IFD.GPSInfo] = {
        tag.GPSLatitudeRef: "NS"[position[0] < 0],
        tag.GPSLatitude: (abs(position[0]), 0, 0),
        tag.GPSLongitudeRef: "EW"[position[1] < 0],
        tag.GPSLongitude: (abs(position[1]), 0, 0),
    }
    return photo(path, colour, exif=exif)


@pytest.fixture
def travelled(memory, tmp_path):
    taken(tmp_path / "photos" / "a.jpg", "red", ALFAMA, "2023-05-14")
    taken(tmp_path / "photos" / "b.jpg", "green", PORTO, "2023-05-16")
    memory.index(tmp_path / "photos")
    memory.add("Canals", [taken(tmp_path / "c.jpg", "blue", GHENT, "2023-07-01")], at="2023-07-01")
    memory.add("Red wine at home", at="2023-05-20")
    return memory


@pytest.mark.parametrize(
    ("position", "name"),
    [
        (ALFAMA, "Lisbon, Portugal"),
        ((40.72, -74.05), "Jersey City, New Jersey, United States"),
        ((1.29, 103.85), "Singapore"),
        (GHENT, "Ghent, Flanders, Belgium"),
        ((48.137, 11.575), "Munich, Bavaria, Germany"),
        (ATLANTIC, None),
        ((90, 180), None),
    ],
)
def test_a_district_goes_by_its_city_but_a_neighbour_and_the_open_sea_do_not(position, name):
    assert getattr(locate(position), "name", None) == name


@pytest.mark.parametrize(
    ("place", "towns"),
    [
        ("portugal", {"Lisbon", "Porto"}),
        ("Lisbon, Portugal", {"Lisbon"}),
        ("ALFAMA", {"Lisbon"}),
        ("Flanders", {"Ghent"}),
        ("Ghent", {"Ghent"}),
        ("Gent, Vlaams Gewest", {"Ghent"}),
        ("Lissabon", {"Lisbon"}),
        ("Lisbon, Belgium", set()),
        ("Port", set()),
    ],
)
def test_the_filter_takes_any_of_a_places_names(travelled, place, towns):
    hits = travelled.recall("red green blue canals taken", place=place)
    assert {hit.record.place.partition(",")[0] for hit in hits} == towns


def test_places_are_found_by_their_words_and_shown_as_evidence(travelled):
    assert {hit.record.media[0].name for hit in travelled.search("Portugal", k=2)} == {"a.jpg", "b.jpg"}
    assert {travelled.search(name)[0].record.text for name in ("Flanders", "Ghent", "Gent")} == {"Canals"}
    assert "Belgium" in travelled.context("Canals").text
    with pytest.raises(InputError, match="town, a region or a country"):
        travelled.search("red", place=" ")


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Where was I on 14 May?", "Lisbon, Portugal"),
        ("Where did we go in May?", "Lisbon, Portugal; Porto, Portugal"),
        ("Which countries did I visit in 2023?", "Portugal; Belgium"),
        ("When was I in Lisbon?", "14 May 2023"),
        ("When did we go to Portugal?", "May 2023"),
        ("Where was I on 15 May?", "Not mentioned."),
    ],
)
def test_where_the_asker_was_follows_from_that_times_photos(travelled, question, answer):
    assert travelled.ask(question, now="2023-12-01").text == answer


def test_metadata_give_or_correct_a_place_and_bad_ones_give_none(travelled):
    [record] = [one for one in travelled.list() if one.text == "Canals"]
    assert travelled.update(record.id, metadata={"latitude": 41.146, "longitude": -8.611}).place == "Porto, Portugal"
    assert not travelled.search("canals", place="Belgium")
    assert travelled.search("canals", place="Porto")[0].record.id == record.id
    assert travelled.add("Lost", metadata={"latitude": "north", "longitude": 400}).place is None
