"""Seeded random nodes, against the operators' specifications. NBL_TEST_SEED picks other cases."""

import os

import numpy as np
import pytest
from models import (
    Graph,
    NBits,
    check_scaled,
    dynamic_quantise,
    integer_product,
    integers,
    load,
    taken,
)
from onnx import TensorProto

SEED = int(os.environ.get("NBL_TEST_SEED", 0))


@pytest.fixture(params=range(100))
def rng(request):
    return np.random.default_rng([SEED, request.param])


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def either(rng):
    return pick(rng, True, False)


def length(rng):
    return int(rng.integers(1, pick(rng, 5, 70, 300)))


def rows(rng):
    """The axes of A before k: none, empty ones, a matrix's or a batch's."""
    return pick(rng, (), (0,), (2, 0), (1,), (length(rng),), (length(rng),), (3, 5), (2, 1, 7))


def run(rng, graph, y, dtype, operators, **keywords):
    """A thin product must be just as right where it is left to ONNX Runtime."""
    model, take_all = graph.model({y: dtype}, **keywords), pick(rng, True, True, False)
    session = load(model, pick(rng, 1, 2, 3), take_all)
    assert taken(session) == sorted(operators) or not (take_all or taken(session))
    (result,) = session.run(None, graph.feeds)
    assert result.dtype == dtype
    return result


def test_matmul_nbits(rng):
    k, n, block = length(rng), length(rng), pick(rng, 16, 32, 64, 128, 256)
    dtype, level = pick(rng, np.float32, np.float16), pick(rng, 0, 1, 2, 3, 4, 4, 4, 4)
    in_order = np.arange(k, dtype=np.int32) // block
    g_idx = pick(rng, None, None, in_order, rng.permutation(in_order))
    w = NBits(
        rng, k, n, pick(rng, 2, 4, 8), block, dtype, pick(rng, None, "packed", "float"), g_idx
    )
    if either(rng):  # as older exporters wrote them
        w.scales, w.zeros = w.scales.ravel(), None if w.zeros is None else w.zeros.ravel()
    x = rng.standard_normal((*rows(rng), k)).astype(dtype)
    bias, where = rng.standard_normal(n).astype(dtype), pick(rng, None, "input", "Add")

    graph = Graph()
    a = graph.value(x, constant=False, shaped=x.ndim > 1 and either(rng))
    row = graph.value(bias if where else None, constant=either(rng))
    y = w.node(graph, a, row if where == "input" else "", accuracy_level=level)
    if where == "Add":
        y = graph.node("Add", *pick(rng, (y, row), (row, y)))
    y = run(rng, graph, y, dtype, ["MatMulNBits"] + (where == "Add") * ["Add"])
    w.check(y, x, bias if where else 0, rounded=level == 4)


def int8_weights(rng, k, n):
    """B, and whether it is constant. Only s8 is taken where it is not a constant matrix."""
    if rng.random() < 0.6:
        return integers(rng, pick(rng, np.int8, np.uint8), (k, n)), True
    return integers(rng, np.int8, (*pick(rng, (), (), (1,), (4, 1, 1), (40, 1, 1)), k, n)), either(
        rng
    )


def b_zeros(rng, graph, b):
    shapes = [(), (1,), (b.shape[-1],) if b.ndim == 2 else (*b.shape[:-2], 1, b.shape[-1])]
    middle = np.array(128 * (b.dtype == np.uint8), b.dtype)
    zero = pick(rng, None, middle, *(integers(rng, b.dtype, shape) for shape in shapes))
    return zero, graph.value(zero, constant=b.dtype == np.uint8 or either(rng))


def b_scales(rng, n):
    return rng.uniform(0.001, 0.1, pick(rng, (), (1,), (n,))).astype(np.float32)


def test_matmul_integer(rng):
    k, n = length(rng) * (rng.random() < 0.95), length(rng) * (rng.random() < 0.95)
    a = integers(rng, pick(rng, np.int8, np.uint8), (*rows(rng), k))
    b, constant = int8_weights(rng, k, n)
    a_zero = pick(rng, None, *(integers(rng, a.dtype, s) for s in [(), (1,), (*a.shape[:-1], 1)]))
    graph = Graph()
    b_zero, b_zero_name = b_zeros(rng, graph, b)
    a_vector = a_zero if a_zero is None or a_zero.ndim != 2 else a_zero.ravel()
    y = graph.node(
        "MatMulInteger",
        graph.value(a, constant=False, shaped=either(rng)),
        graph.value(b, constant),
        graph.value(a_vector, constant=either(rng)),
        b_zero_name,
    )
    y = run(rng, graph, y, np.int32, ["MatMulInteger"], microsoft=False)
    np.testing.assert_array_equal(
        y, integer_product(a, b, a_zero, b_zero).astype(np.int32), strict=True
    )


def test_matmul_integer_to_float(rng):
    k, n = length(rng), length(rng)
    a = integers(rng, pick(rng, np.int8, np.uint8), (*rows(rng), k))
    b, constant = int8_weights(rng, k, n)
    a_zero = pick(rng, None, integers(rng, a.dtype, ()), integers(rng, a.dtype, (1,)))
    dtype = pick(rng, np.float32, np.float32, np.float16)
    a_scale, b_scale = b_scales(rng, 1).astype(dtype), b_scales(rng, n).astype(dtype)
    bias = pick(rng, None, rng.standard_normal(n).astype(dtype))
    graph = Graph()
    b_zero, b_zero_name = b_zeros(rng, graph, b)
    y = graph.node(
        "MatMulIntegerToFloat",
        graph.value(a, constant=False),
        graph.value(b, constant),
        *(graph.value(array, constant=either(rng)) for array in (a_scale, b_scale, a_zero)),
        b_zero_name,
        graph.value(bias, constant=either(rng)),
    )
    y = run(rng, graph, y, dtype, ["MatMulIntegerToFloat"])
    check_scaled(y, integer_product(a, b, a_zero, b_zero), a_scale.astype(float) * b_scale, bias)


def floats(rng, shape):
    """Some have one sign, or are all zero. In the last kind, many lie halfway between two steps."""
    x = rng.standard_normal(shape)
    halves = rng.integers(-200, 311, shape) * rng.uniform(0.01, 1)
    return pick(rng, x, x, abs(x), -abs(x), 0 * x, halves, halves).astype(np.float32)


def test_dynamic_quantize_matmul(rng):
    k, n = length(rng), length(rng)
    x, (b, constant) = floats(rng, (*rows(rng), k)), int8_weights(rng, k, n)
    b_scale, bias = b_scales(rng, n), pick(rng, None, rng.standard_normal(n).astype(np.float32))
    graph = Graph()
    b_zero, b_zero_name = b_zeros(rng, graph, b)
    y = graph.node(
        "DynamicQuantizeMatMul",
        graph.value(x, constant=False),
        graph.value(b, constant),
        graph.value(b_scale, constant=either(rng)),
        b_zero_name,
        graph.value(bias, constant=either(rng)),
    )
    y = run(rng, graph, y, np.float32, ["DynamicQuantizeMatMul"])
    a, a_scale, a_zero = dynamic_quantise(x)
    check_scaled(
        y, integer_product(a, b, a_zero, b_zero), float(a_scale) * b_scale.astype(float), bias
    )


def test_nodes_that_quantize_dynamic_writes(rng):
    """They are one layer, except that a value which the graph also returns must still be made."""
    k, n = length(rng), length(rng)
    x, b = floats(rng, (3, length(rng), k)), integers(rng, pick(rng, np.int8, np.uint8), (k, n))
    b_scale, bias = b_scales(rng, n), rng.standard_normal(n).astype(np.float32)
    graph = Graph()

    def commute(operator, left, right):
        return graph.node(operator, *pick(rng, (left, right), (right, left)))

    b_zero, b_zero_name = b_zeros(rng, graph, b)
    q, scale, zero = graph.node("DynamicQuantizeLinear", graph.value(x, False), outputs=3)
    sums = graph.node("MatMulInteger", q, graph.value(b), zero, b_zero_name)
    cast = graph.node("Cast", sums, to=TensorProto.FLOAT)
    both = commute("Mul", scale, graph.value(b_scale))
    product = commute("Mul", cast, both)
    y = commute("Add", product, graph.value(bias))

    whole = ["MatMulInteger", "Cast", "Mul", "Add", "Mul", "DynamicQuantizeLinear"]
    also, operators = pick(
        rng,
        ({}, whole),
        ({q: np.uint8}, whole[:5]),
        ({scale: np.float32}, whole[:5]),
        ({zero: np.uint8}, whole[:5]),
        ({both: np.float32}, whole[:4]),
        ({product: np.float32}, whole[:3] + whole[4:]),
        ({cast: np.float32}, whole[:1]),
        ({sums: np.int32}, whole[:1]),
    )
    session = load(graph.model({y: np.float32} | also, microsoft=False), pick(rng, 1, 2))
    assert taken(session) == sorted(operators)
    a, a_scale, a_zero = dynamic_quantise(x)
    exact = integer_product(a, b, a_zero, b_zero)
    y = session.run(None, graph.feeds)[0]
    check_scaled(y, exact, float(a_scale) * b_scale.astype(float), bias)
