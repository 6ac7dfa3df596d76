import multiprocessing
import operator
import pickle
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from cases import KINDS, assert_same, posix, product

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


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_importing_leaves_the_gil_off():
    program = "import narrowblas, sys; print(sys._is_gil_enabled())"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"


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


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("with_ids", [False, True])
def test_an_index_is_shared_between_threads(eager_switching, with_ids):
    index, numbers = nb.BinaryIndex(32), np.arange(200_000, dtype=np.uint32).reshape(4, -1, 250)

    def add(batches):
        for batch in batches:
            codes = batch[:, None].view(np.uint8)
            index.add_with_ids(codes, batch) if with_ids else index.add(codes)
            distance, found = index.search(codes[-1], 1)
            assert distance == 0
            assert_same(index.reconstruct(found[0]), codes[-1])
            if batch[0] % 10_000 == 0:
                assert len(pickle.loads(pickle.dumps(index))) % 250 == 0
                assert not with_ids or index.remove_ids([10**9]) == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, numbers))
    assert_same(
        np.sort(index.reconstruct(range(len(index))).view(np.uint32), None), numbers.ravel()
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@posix
def test_a_search_and_a_forked_child_do_not_wait_for_a_writer():
    index = nb.BinaryIndex(8)
    index.add([1])
    with index._writing():
        assert index.search([1], 1)[1] == 0
        child = multiprocessing.get_context("fork").Process(
            target=index.add, args=[[2]], daemon=True
        )
        child.start()
        child.join(120)
    assert child.exitcode == 0


@pytest.mark.parametrize("method", ["search", "range_search"])
@posix
def test_ctrl_c_stops_a_search(rng, method):
    """The whole search would take minutes. The timer counts only this process's own time."""
    codes, index = rng.integers(0, 256, (500_000, 32), np.uint8), nb.BinaryIndex(256)
    index.add(codes)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        getattr(index, method)(codes, 1)
    signal.signal(signal.SIGVTALRM, previous)
    assert time.process_time() - start < 20


def test_a_bias_changes_in_one_step(eager_switching):
    layer, x = nb.Linear(np.zeros((4, 32))), np.ones(32, np.float32)

    def use(bias):
        for _ in range(300):
            layer.bias = bias
            assert set(pickle.loads(pickle.dumps(layer))(x, scale=1)) in ({0}, {1}, {2})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(use, [None, np.ones(4, "f2"), np.full(4, 2, "f4")]))


def threaded_product(a, weights):
    with nb.threads(2):
        return a @ weights


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@posix
def test_a_forked_worker(rng):
    a, weights, expected = product(rng, "int8", (300,), 512, 512)
    assert_same(threaded_product(a, weights), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(threaded_product, (a, weights)).get(120), expected)


def test_numpy_is_the_only_requirement():
    hide = "import sys; sys.modules.update(dict.fromkeys(sys.argv[1:]))"
    use = "import narrowblas as nb; print([1, 2] @ nb.reorder([[3], [4]]))"
    others = ["scipy", "threadpoolctl", "torch", "ml_dtypes", "typing_extensions"]
    assert (
        subprocess.check_output([sys.executable, "-c", f"{hide}; {use}", *others]).strip()
        == b"[11]"
    )
