"""The plug-in under llama-cpp-python's ggml, with graphs that a small Llama does not have."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import c_bool, c_int, c_void_p
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from ggml_client import Ggml, Graph
from gguf_blocks import QUANTISED, TYPES, random_blocks, values_of
from transformer import errors

N, K = 40, 512


@pytest.fixture(scope="module")
def ggml(plugin):
    return Ggml("libggml.so.1", plugin)


@pytest.fixture
def graph(ggml):
    graph = Graph(ggml)
    yield graph
    graph.close()


@pytest.fixture
def draw(ggml, rng):
    """Gives the bytes of random weights, and the floats that they stand for."""

    def draw(kind, *shape):
        blocks = random_blocks(ggml.library, rng, kind, (*shape, K))
        return blocks, values_of(ggml.library, kind, blocks)

    return draw


@pytest.fixture
def x(rng):
    return rng.standard_normal((5, K), np.float32)


def assert_near(actual, expected):
    assert errors(actual.reshape(expected.shape), expected).max() < 0.02


def test_random_graphs_match_stock(run_client, plugin):
    library = Path(llama_cpp.__file__).with_name("lib") / "libggml.so.1"
    found, said = run_client(Path(__file__).with_name("ggml_random.py"), library, plugin, 150)
    assert "narrowblas: ggml: running" in said
    for kind, error in found.items():
        assert 0 < error.max() < 0.04, (kind, error.argmax())


@pytest.mark.parametrize("kind", QUANTISED)
def test_each_type_is_taken_and_reads_back(ggml, graph, draw, kind):
    blocks, floats = draw(kind, 2, 17)
    read = graph.read(graph.weights(kind, blocks), np.uint8).reshape(blocks.shape)
    np.testing.assert_array_equal(values_of(ggml.library, kind, read), floats)

    asked = graph.op("new_tensor_2d", TYPES[kind], K, N)
    buffer = ggml("backend_buft_alloc_buffer", ggml.ours, 0)
    (c_void_p * 2).from_address(asked)[1] = buffer  # as a model's loader does
    node = graph.op("mul_mat", asked, graph.op("new_tensor_2d", TYPES["F32"], K, 512))
    assert ggml("backend_dev_supports_op", ggml.device, node, result=c_bool)


def test_one_permuted_token(graph):
    w = graph.weights("Q8_0", np.uint8([[*np.float16([1]).view(np.uint8), *[1] * 32]]))
    x = graph.input(np.float32([[1] * 32, [2] * 32]))
    y = graph.compute(graph.op("mul_mat", w, graph.op("permute", x, 0, 2, 1, 3)))
    np.testing.assert_allclose(y, [32, 64], rtol=1e-3)


@pytest.mark.parametrize("way", ["cpu_init", "older backend", "plan", "no backend"])
def test_other_ways_to_run_a_graph(ggml, graph, draw, x, way):
    blocks, floats = draw("Q4_0", N)
    w = graph.weights("Q4_0", blocks)
    node = graph.op("mul_mat", w, graph.input(x))
    built = graph.build(node)
    if way == "plan":
        plan = ggml("backend_graph_plan_create", graph.backend, built)
        graph.write(w, blocks)
        status = ggml("backend_graph_plan_compute", graph.backend, plan, result=c_int)
    elif way == "no backend":
        status = ggml("graph_compute_with_ctx", graph.context, built, 2, result=c_int)
    else:
        backend = ggml("backend_cpu_init") if way == "cpu_init" else ggml.early_backend
        status = ggml("backend_graph_compute", backend, built, result=c_int)
    assert status == 0
    assert_near(graph.read(node), x @ floats.T)


def test_weights_can_be_changed(ggml, graph, draw, x):
    (first, _), (blocks, floats) = draw("Q8_0", N), draw("Q8_0", N)
    w, stride = graph.weights("Q8_0", first), blocks.shape[1]
    node = graph.op("mul_mat", w, graph.input(x))
    graph.write(w, blocks)
    assert_near(graph.compute(node), x @ floats.T)

    graph.write(w, blocks[0], offset=stride)
    floats[1] = floats[0]
    assert_near(graph.compute(node), x @ floats.T)

    graph.write(w, blocks)
    ggml("backend_tensor_memset", w, 0, stride, stride)
    floats[1] = 0
    assert_near(graph.compute(node), x @ floats.T)

    graph.write(w, blocks)
    ggml("backend_buffer_clear", graph.buffers[1], 0)
    assert not graph.compute(node).any()


def test_a_graph_may_write_to_weights(ggml, graph, draw, x):
    (blocks, old), (_, new) = draw("Q8_0", N), draw("Q8_0", N)
    w, inputs = graph.weights("Q8_0", blocks), graph.input(x)
    copy = graph.op("cpy", graph.input(new), w)
    before, after = (graph.op("mul_mat", w, inputs) for _ in range(2))
    assert ggml("backend_supports_op", graph.backend, copy, result=c_bool)
    assert graph.run(before, copy, after) == 0
    assert_near(graph.read(before), x @ old.T)
    assert_near(graph.read(after), x @ new.T)


def test_threads_share_weights(ggml, graph, draw, x):
    """Half of the graphs need the weights restored, while the others multiply."""
    blocks, floats = draw("Q4_K", 20 * N)
    w = graph.weights("Q4_K", blocks)

    def multiply(index):
        g = Graph(ggml)
        used = g.op("view_tensor", w) if index % 2 else w
        y = g.compute(g.op("mul_mat", used, g.input(x)))
        g.close()
        return y

    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(multiply, range(16)):
            assert_near(y, x @ floats.T)


def test_an_infinite_scale_spoils_only_its_own_output(graph, draw, x):
    blocks, floats = draw("Q4_0", N)
    w = graph.weights("Q4_0", blocks)
    blocks[0, :2] = np.float16([np.inf]).view(np.uint8)
    graph.write(w, blocks)
    y = graph.compute(graph.op("mul_mat", w, graph.input(x))).reshape(-1, N)
    assert not np.isfinite(y[:, 0]).any()
    assert_near(y[:, 1:], x @ floats[1:].T)


@pytest.mark.parametrize("rows", [1, 3])
def test_experts_may_repeat_or_be_absent(graph, draw, rng, rows):
    blocks, floats = draw("IQ4_NL", 6, N)
    x, ids = rng.standard_normal((9, rows, K), np.float32), rng.integers(-1, 5, (9, 3), np.int32)
    w, chosen = graph.weights("IQ4_NL", blocks), graph.input(ids)
    node = graph.op("mul_mat_id", w, graph.input(x), chosen)
    expected = (floats[ids] @ x[..., None])[..., 0].reshape(-1) * (ids >= 0).repeat(N)
    assert_near(graph.compute(node), expected)

    graph.write(chosen, np.int32([6]))
    assert graph.run(node) != 0


def test_an_empty_product(graph, draw, x):
    w = graph.weights("Q4_0", draw("Q4_0", N)[0])
    nothing = graph.op("view_3d", graph.input(x), K, 1, 0, 4 * K, 4 * K, 0)
    assert graph.run(graph.op("mul_mat", w, nothing)) == 0
