import os

import pytest

from rfsense.core.processes import ProcessPool, process_map


def test_one_job_stays_in_this_process():
    assert list(process_map(lambda _: os.getpid(), range(2), jobs=1)) == [os.getpid()] * 2


def test_processes_keep_order_and_run_only_a_little_ahead():
    taken = []
    results = process_map(lambda n: (n, os.getpid()), (taken.append(n) or n for n in range(50)), jobs=2)
    assert next(results)[1] != os.getpid()
    assert len(taken) <= 4
    assert [n for n, _ in results] == list(range(1, 50))


@pytest.mark.slow
def test_a_pool_outlives_a_worker():
    with ProcessPool(2) as pool:
        with pytest.raises(MemoryError):
            list(pool.map(os._exit, [1]))
        assert list(pool.map(abs, [-1, -2])) == [1, 2]
