import json
import threading
from dataclasses import dataclass

import numpy as np
import pytest
import threadpoolctl

from rfsense import InputError
from rfsense.core.checks import choose, parse_quantity, resolve_pfa
from rfsense.core.files import atomic_write, write_csv, write_text
from rfsense.core.parallel import ordered_map
from rfsense.core.records import detail
from rfsense.core.result import Result


def test_json_is_strict_and_leaves_details_out():
    @dataclass(frozen=True, kw_only=True)
    class Example(Result):
        values: object
        picture: object = detail()

    result = Example(values=np.array([1, np.nan, np.inf], np.float32), picture=np.ones(9))
    assert json.loads(result.to_json()) == {"warnings": [], "values": [1, None, None]}


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a.txt") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_input_is_safe_under_another_name(tmp_path):
    (tmp_path / "input").write_text("data")
    (tmp_path / "link").symlink_to(tmp_path / "input")
    with pytest.raises(InputError, match="is an input"):
        write_text(tmp_path / "link", "result", [tmp_path / "input"])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "t.csv", ["name", "value"], [["=1+1", -2.5], ["plain", None]])
    assert (tmp_path / "t.csv").read_text().splitlines() == ["name,value", "'=1+1,-2.5", "plain,"]


@pytest.mark.parametrize("text", ["", "fast", "nan", "1e999", "2m"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(InputError, match="not a number"):
        parse_quantity(text)


def test_a_rate_is_stated_one_way():
    assert resolve_pfa(None, 36, 10, 1e-3) == pytest.approx(1e-3)
    with pytest.raises(InputError, match="only one"):
        resolve_pfa(1e-3, 36, 10, 1e-3)


def test_a_mistyped_choice_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'kelly'"):
        choose("kely", {"kelly": 1, "amf": 2}, "method")


def test_threads_keep_order_and_run_only_a_little_ahead():
    taken = []
    source = (taken.append(n) or n for n in range(100))
    results = ordered_map(lambda n: (n, threading.current_thread()), source, jobs=2)
    assert next(results)[1] is not threading.current_thread()
    assert len(taken) <= 5
    assert [n for n, _ in results] == list(range(1, 100))


@pytest.mark.parametrize("jobs", [1, 2])
def test_blas_has_one_thread_for_any_number_of_jobs(jobs):
    def threads(_=None):
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        before = threads()
        assert all(seen <= {1} for seen in ordered_map(threads, range(3), jobs))
        assert threads() == before
