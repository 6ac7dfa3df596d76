import multiprocessing
import operator
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from cases import KINDS, assert_same, product

import narrowblas as nb


def test_the_count_is_for_this_thread_and_is_put_back():
    with nb.threads(3), ThreadPoolExecutor(1) as other:
        with pytest.raises(KeyError), nb.threads(5):
            assert nb.get_num_threads() == 5
            raise KeyError
        assert (nb.get_num_threads(), other.submit(nb.get_num_threads).result()) == (3, 1)
    assert nb.get_num_threads() == 1
    with pytest.raises(ValueError, match="from 0 to 4096, not -1"), nb.threads(-1):
        pass


def test_threadpoolctl_sees_and_sets_the_count():
    (info,) = (i for i in threadpoolctl.threadpool_info() if i["user_api"] == "narrowblas")
    assert (info["num_threads"], info["version"]) == (1, nb.__version__)
    with threadpoolctl.threadpool_limits(3, "narrowblas"):
        assert nb.get_num_threads() == 3
    with nb.threads(4):
        with threadpoolctl.threadpool_limits(2):
            assert nb.get_num_threads() == 2
        assert nb.get_num_threads() == 4
    assert nb.get_num_threads() == 1


@pytest.mark.parametrize("kind", KINDS)
def test_threads_and_kernels_agree(rng, kind):
    a, weights, expected = product(rng, kind, (200,), 256, 300)
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(nb.threads(3)(operator.matmul), [a] * 6, [weights] * 6):
            assert_same(result, expected)
    best = nb.get_isa()
    nb.set_isa("portable")
    try:
        assert nb.get_isa() == "portable"
        assert_same(a @ weights, expected)
    finally:
        nb.set_isa(best)


def test_the_gil_is_released():
    a, weights = np.ones((1024, 1024), np.int8), nb.reorder(np.ones((1024, 1024), np.int8))
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release lets the other thread run
    try:
        other.start()
        go.set()
        assert any((a @ weights).size and ran.is_set() for _ in range(500))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def threaded_product(a, weights):
    with nb.threads(2):
        return a @ weights


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker(rng):
    a, weights, expected = product(rng, "int8", (300,), 512, 512)
    assert_same(threaded_product(a, weights), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(threaded_product, (a, weights)).get(120), expected)


def test_numpy_is_the_only_requirement():
    hide = "import sys; sys.modules.update(dict.fromkeys(sys.argv[1:]))"
    use = "import narrowblas as nb; print([1, 2] @ nb.reorder([[3], [4]]))"
    others = ["scipy", "threadpoolctl", "torch", "ml_dtypes", "typing_extensions"]
    assert subprocess.check_output([sys.executable, "-c", f"{hide}; {use}", *others]) == b"[11]\n"
