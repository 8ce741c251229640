"""The Ray engine, on a real cluster of two nodes on this machine."""

import os

import lancedb
import pytest

from omnimem import ConfigError, Memory, ModelError, Turn
from omnimem_models.cluster import Layout, plan
from support import make

COLOURS = ["red", "green", "blue"]


@pytest.fixture(scope="module")
def cluster():
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps it on loopback, on Linux too
    import ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100_000_000}
    cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    ray.init(address=cluster.address, log_to_driver=False)
    cluster.wait_for_nodes()
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def index(store, files, engine, **changes):
    with Memory(store, config=make.toy(sound={"enabled": False}, **changes), engine=engine) as memory:
        return memory.add_many([Turn(media=[file], at="2024-03-02", id=file.name) for file in files])


def rows(store):
    tables = {
        path.stem.partition("-")[0]: lancedb.connect(path.parent).open_table(path.stem)
        for path in store.glob("segments/*/*/*.lance")
    }
    return {
        name: sorted(table.to_arrow().drop_columns("batch").to_pylist(), key=repr) for name, table in tables.items()
    }


def photos(folder, count):
    return [make.photo(folder / f"{number}.png", COLOURS[number % 3], shade=number) for number in range(count)]


@pytest.mark.slow
def test_the_rows_are_those_of_the_local_engine_although_a_worker_is_killed(cluster, models, tmp_path):
    files = [*photos(tmp_path, 128), make.recording(tmp_path / "tune.flac", [("apple", 2), (None, 1), ("cherry", 2)])]
    files[0].write_bytes(files[0].read_bytes()[:-40])
    (log := tmp_path / "workers").mkdir()
    report = index(tmp_path / "ray", files, "ray", visual={"backend": "mortal", "model": str(log)})
    assert not models.batches["frames"]
    assert (log / "killed").exists()
    assert len({path.read_text() for path in log.glob("pid-*")}) == 2  # both nodes worked
    assert (report.encoded, len(report.failed)) == (128, 1)
    assert report.failed == index(tmp_path / "local", files, "local").failed
    assert rows(tmp_path / "ray") == rows(tmp_path / "local")
    assert len(rows(tmp_path / "ray")["visual"]) == 127
    assert "apple" in rows(tmp_path / "ray")["text"][0]["text"]


@pytest.mark.slow
def test_a_worker_that_always_dies_stops_the_run_and_the_turns_are_kept(cluster, models, tmp_path):
    (curse := tmp_path / "curse").touch()
    with pytest.raises(ModelError, match=r"died 3 times.*memory"):
        index(tmp_path / "store", photos(tmp_path, 1), "ray", visual={"backend": "doomed", "model": str(curse)})
    curse.unlink()
    with Memory(tmp_path / "store") as memory:
        assert memory.index().encoded == 1


@pytest.mark.slow
def test_more_actors_than_fit_are_refused_and_the_turns_are_kept(cluster, models, tmp_path):
    with pytest.raises(ConfigError, match="room for 2 actors, not 3"):
        index(tmp_path / "store", photos(tmp_path, 4), "ray", ray={"actors": 3})
    with Memory(tmp_path / "store") as memory:
        assert memory.index().encoded == 4


@pytest.mark.slow
def test_a_partly_busy_cluster_does_the_work_with_what_is_free(cluster, models, tmp_path):
    import ray

    ray.get((held := ray.util.placement_group([{"CPU": 1}])).ready())
    try:
        assert index(tmp_path / "store", photos(tmp_path, 4), "ray").encoded == 4
    finally:
        ray.util.remove_placement_group(held)


@pytest.mark.slow
def test_a_models_error_arrives_whole(cluster, models, tmp_path):
    with pytest.raises(ModelError, match="cannot write to its log"):
        index(tmp_path / "store", photos(tmp_path, 1), "ray", visual={"backend": "mortal", "model": "/absent"})


@pytest.mark.parametrize(
    ("nodes", "device", "wanted", "layout"),
    [
        ([{"CPU": 16}, {"CPU": 8}, {}], "auto", None, Layout(6, 4, 0)),
        ([{"CPU": 2}], "cpu", 2, Layout(2, 1, 0)),
        ([{"CPU": 4}, {"CPU": 64, "GPU": 8}, {"CPU": 32, "GPU": 2}], "auto", None, Layout(10, 8, 1)),
        ([{"CPU": 2, "GPU": 4}], "cuda", None, Layout(2, 1, 1)),
        ([{"CPU": 8, "GPU": 1}], "cpu", None, Layout(2, 4, 0)),
    ],
)
def test_the_actors_fit_the_nodes(nodes, device, wanted, layout):
    assert plan(nodes, device, wanted) == layout


@pytest.mark.parametrize(("nodes", "device"), [([{}], "auto"), ([{"CPU": 8}], "cuda"), ([{"CPU": 8}], "cuda:1")])
def test_a_cluster_that_cannot_do_the_work_is_refused(nodes, device):
    with pytest.raises(ConfigError, match="Ray"):
        plan(nodes, device, None)
