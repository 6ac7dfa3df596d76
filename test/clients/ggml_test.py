"""The plug-in under ggml itself, with graphs that a small Llama does not have."""

import ctypes
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_void_p

import gguf
import numpy as np
import pytest
from gguf_blocks import IMPORTED, ggml, random_blocks
from transformer import errors

F32, I32, N, K = 0, 26, 40, 512


class InitParams(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)]


def call(name, *arguments, result=c_void_p):
    """Calls ggml_NAME. Python's integers are passed as 64 bits, which suits pointers too."""
    function = getattr(ggml, "ggml_" + name)
    function.restype = result
    return function(*(c_int64(x) if isinstance(x, int) else x for x in arguments))


class Graph:
    """Tensors are addresses, and shapes are in NumPy's order."""

    def __init__(self):
        device = call("backend_dev_by_type", 0)
        registry = call("backend_dev_backend_reg", device)
        address = call(
            "backend_reg_get_proc_address", registry, b"ggml_backend_dev_get_extra_bufts"
        )
        self.ours = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(address)(device)[0]
        assert call("backend_buft_name", self.ours, result=c_char_p) == b"narrowblas"
        self.backend = call("backend_dev_init", device, None)
        self.context = call("init", InitParams(1 << 20, None, True))

    def place(self, kind, shape, place, data):
        tensor = self.op("new_tensor", kind, len(shape), (c_int64 * len(shape))(*shape[::-1]))
        call("backend_alloc_ctx_tensors_from_buft", self.context, place)
        self.write(tensor, data)
        return tensor

    def write(self, tensor, data, offset=0):
        call("backend_tensor_set", tensor, data.ctypes.data, offset, data.nbytes)

    def read(self, tensor, dtype, shape):
        data = np.empty(shape, dtype)
        call("backend_tensor_get", tensor, data.ctypes.data, 0, data.nbytes)
        return data

    def weights(self, kind, blocks):
        kind = gguf.GGMLQuantizationType[kind]
        return self.place(
            int(kind), gguf.quant_shape_from_byte_shape(blocks.shape, kind), self.ours, blocks
        )

    def input(self, x):
        return self.place(
            F32 if x.dtype == np.float32 else I32, x.shape, call("backend_cpu_buffer_type"), x
        )

    def op(self, name, *arguments):
        return call(name, self.context, *arguments)

    def run(self, node):
        call("backend_alloc_ctx_tensors", self.context, self.backend)
        graph = self.op("new_graph")
        call("build_forward_expand", graph, node)
        return call("backend_graph_compute", self.backend, graph, result=ctypes.c_int)

    def check(self, node, expected):
        assert self.run(node) == 0
        assert errors(self.read(node, np.float32, expected.shape), expected).max() < 0.02


@pytest.fixture
def graph(libraries):
    assert call("backend_load", bytes(libraries / "libggml-narrowblas.so"))
    return Graph()


@pytest.mark.parametrize("kind", IMPORTED)
def test_weights_read_back_as_they_were(graph, rng, kind):
    blocks, _ = random_blocks(rng, kind, 3, N, K)
    read = graph.read(graph.weights(kind, blocks), np.uint8, blocks.shape)
    np.testing.assert_array_equal(read, blocks)


@pytest.mark.parametrize("matrices", [1, 2, 4])
def test_matrices_are_broadcast_over_permuted_inputs(graph, rng, matrices):
    blocks, floats = random_blocks(rng, "Q5_0", matrices, N, K)
    x = rng.standard_normal((7, 4, K), np.float32)
    w, permuted = graph.weights("Q5_0", blocks), graph.op("permute", graph.input(x), 0, 2, 1, 3)
    expected = x.swapaxes(0, 1) @ floats.repeat(4 // matrices, 0).mT
    graph.check(graph.op("mul_mat", w, permuted), expected)


def test_views_and_other_operations_are_left_to_ggml(graph, rng):
    blocks, floats = random_blocks(rng, "Q4_K", N, K)
    x = rng.standard_normal((5, K), np.float32)
    w, inputs, stride = graph.weights("Q4_K", blocks), graph.input(x), blocks.shape[1]
    view = graph.op("view_2d", w, K, 9, stride, 3 * stride)
    graph.check(graph.op("mul_mat", view, inputs), x @ floats[3:12].T)
    graph.check(graph.op("cast", w, F32), floats)
    graph.check(graph.op("mul_mat", w, inputs), x @ floats.T)


def test_weights_can_be_changed_in_part(graph, rng):
    blocks, floats = random_blocks(rng, "Q8_0", N, K)
    x = rng.standard_normal((5, K), np.float32)
    w = graph.weights("Q8_0", blocks)
    graph.write(w, blocks[0], offset=blocks.shape[1])
    floats[1] = floats[0]
    graph.check(graph.op("mul_mat", w, graph.input(x)), x @ floats.T)


def test_an_infinite_scale_spoils_only_its_own_output(graph, rng):
    blocks, floats = random_blocks(rng, "Q4_0", N, K)
    blocks[0, :2] = np.float16([np.inf]).view(np.uint8)
    x = rng.standard_normal((5, K), np.float32)
    node = graph.op("mul_mat", graph.weights("Q4_0", blocks), graph.input(x))
    assert graph.run(node) == 0
    y = graph.read(node, np.float32, (5, N))
    assert not np.isfinite(y[:, 0]).any()
    assert errors(y[:, 1:], x @ floats[1:].T).max() < 0.02


@pytest.mark.parametrize("rows", [1, 3])
def test_experts_may_repeat_or_be_absent(graph, rng, rows):
    blocks, floats = random_blocks(rng, "IQ4_NL", 6, N, K)
    x, ids = rng.standard_normal((9, rows, K), np.float32), rng.integers(-1, 5, (9, 3), np.int32)
    w, chosen = graph.weights("IQ4_NL", blocks), graph.input(ids)
    node = graph.op("mul_mat_id", w, graph.input(x), chosen)
    graph.check(node, (floats[ids] @ x[..., None])[..., 0].reshape(-1) * (ids >= 0).repeat(N))

    graph.write(chosen, np.int32([6]))
    assert graph.run(node) != 0


def test_empty_products_and_writes_to_weights(graph, rng):
    blocks, floats = random_blocks(rng, "Q4_0", N, K)
    w, x = graph.weights("Q4_0", blocks), graph.input(floats)
    assert graph.run(graph.op("mul_mat", w, graph.op("view_3d", x, K, 1, 0, 4 * K, 4 * K, 0))) == 0
    assert call("backend_supports_op", graph.backend, graph.op("mul_mat", w, x), result=c_bool)
    assert not call("backend_supports_op", graph.backend, graph.op("cpy", x, w), result=c_bool)
