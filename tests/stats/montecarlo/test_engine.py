import os
import signal
import sqlite3
import threading
from contextlib import closing
from functools import partial
from itertools import count, islice

import numpy as np
import pytest

from rfsense import InputError
from rfsense.stats import Runner
from rfsense.stats.montecarlo.fingerprint import fingerprint


def scaled_normals(scale):
    return lambda rng, trials: {"x": scale * rng.standard_normal(trials)}


def draw(label="draw", scale=1.0, trials=50, **options):
    with Runner(**{"jobs": 1} | options) as runner:
        return runner.trials(label, scaled_normals(scale), trials, chunk=8)["x"], runner


def test_draws_follow_from_seed_label_and_place():
    values = draw()[0]
    assert len(set(values)) == 50
    assert np.array_equal(values, draw()[0])
    assert np.array_equal(values[:16], draw(trials=16)[0])
    assert not set(values) & {*draw(seed=1)[0], *draw("other")[0]}


def test_a_generator_or_none_becomes_a_seed_that_repeats_the_run():
    for seed in (None, np.random.default_rng(3)):
        values, runner = draw(seed=seed)
        assert np.array_equal(values, draw(seed=runner.seed)[0])


def test_numbers_and_text_come_back_as_they_went(tmp_path):
    for _ in ("computed", "resumed"):
        with Runner(jobs=1, store=tmp_path / "chunks") as runner:
            found = runner.map("kinds", lambda rng, item: {"name": item, "count": 3, "rate": 0.25}, ["é"])
        assert found == [{"name": "é", "count": 3, "rate": 0.25}]
    with pytest.raises(InputError, match="an object as 'thing'"):
        Runner(jobs=1).map("object", lambda rng, item: {"thing": {}}, [0])


def test_an_endless_stream_runs_no_further_than_it_is_read():
    with Runner(jobs=1) as runner:
        first = list(islice(runner.stream("endless", lambda rng, item: {"item": item}, count()), 5))
    assert [one["item"] for one in first] == [0, 1, 2, 3, 4]
    assert runner.computed == 5


def test_progress_counts_chunks():
    seen = []
    draw(trials=24, progress=lambda done, total: seen.append((done, total)))
    assert seen == [(1, 3), (2, 3), (3, 3)]


def test_a_longer_run_resumes_from_a_shorter_one(tmp_path):
    draw(trials=24, store=tmp_path / "chunks")
    values, runner = draw(store=tmp_path / "chunks")
    assert (runner.resumed, runner.computed) == (3, 4)
    assert np.array_equal(values, draw()[0])


@pytest.mark.parametrize("change", [{"seed": 5}, {"scale": 2.0}, {"label": "other"}])
def test_changed_settings_reuse_nothing_and_lose_nothing(tmp_path, change):
    draw(store=tmp_path / "chunks")
    values, runner = draw(store=tmp_path / "chunks", **change)
    assert runner.resumed == 0
    assert np.array_equal(values, draw(**change)[0])
    assert draw(store=tmp_path / "chunks")[1].computed == 0


SCRIPT = """
import dataclasses, functools, numpy as np
GAIN = 2.0
@functools.cache
def recursive(n):
    return 1 if n < 1 else recursive(n - 1) * GAIN
@dataclasses.dataclass(frozen=True)
class Model:
    size: int = 4
    @property
    def area(self):
        return self.size ** 2
    def __call__(self, rng):
        return [recursive(n) for n in range(self.area) if n in {1, 2}]
model = Model()
def work(rng, item, offset=0):
    return np.sum(model(rng)) + offset
"""


def script_fingerprint(text):
    names = {"__name__": "__main__"}
    exec(text, names)
    return fingerprint(names["work"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2.0", "2.5"),
        ("1 if", "3 if"),
        ("** 2", "** 3"),
        ("Model()", "Model(5)"),
        ("=0", "=1"),
        ("sum", "max"),
    ],
)
def test_any_edit_to_the_users_code_is_noticed(old, new):
    assert script_fingerprint("# a comment\n" + SCRIPT) == script_fingerprint(SCRIPT)
    assert script_fingerprint(SCRIPT.replace(old, new)) != script_fingerprint(SCRIPT)


def test_an_edit_is_noticed_in_a_script_that_an_installed_launcher_runs(monkeypatch):
    monkeypatch.setattr("__main__.__file__", "/lib/site-packages/debugger/__main__.py", raising=False)
    assert script_fingerprint(SCRIPT.replace("2.0", "2.5")) != script_fingerprint(SCRIPT)


def test_changed_arrays_and_input_files_are_noticed(tmp_path):
    assert fingerprint(partial(np.dot, np.zeros(5000))) != fingerprint(
        partial(np.dot, np.eye(1, 5000, 999)[0])
    )
    (tmp_path / "a.npy").write_text("1")
    before = fingerprint(tmp_path)
    (tmp_path / "a.npy").write_text("12")
    assert fingerprint(tmp_path) != before
    with pytest.raises(InputError, match="cannot be stored"):
        fingerprint(partial(print, threading.Lock()))


def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path):
    store = tmp_path / "chunks"
    draw(store=store)
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer rfsense"):
        draw(store=store)
    store.write_text("my notes " * 100)
    with pytest.raises(InputError, match="damaged"):
        draw(store=store)
    assert store.read_text() == "my notes " * 100
    with pytest.raises(InputError, match="cannot write"):
        draw(store=store / "inside-a-file")


def test_a_workers_error_reaches_the_caller_and_earlier_chunks_are_kept(tmp_path):
    def work(rng, item):
        return {"inverse": 1 / item}

    with Runner(jobs=2, store=tmp_path / "chunks") as runner, pytest.raises(ZeroDivisionError):
        runner.map("divide", work, [1, 2, 0])
    with Runner(jobs=1, store=tmp_path / "chunks") as runner:
        assert runner.map("divide", work, [1, 2]) == [{"inverse": 1}, {"inverse": 0.5}]
    assert runner.resumed == 2


@pytest.mark.slow
def test_a_chunk_that_always_kills_its_worker_ends_the_run():
    with Runner(jobs=2) as runner, pytest.raises(InputError, match="worker processes died"):
        runner.map("fatal", lambda rng, item: os.kill(os.getpid(), signal.SIGKILL), [0])


@pytest.mark.parametrize("options", [{"jobs": 0}, {"seed": -1}, {"device": "gpu"}])
def test_impossible_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Runner(**options)
