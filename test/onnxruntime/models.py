"""Builds small ONNX models, and computes in NumPy what the operators' specifications define."""

import numpy as np
import onnxruntime as ort
from onnx import helper, numpy_helper

import narrowblas as nb

PROVIDER = "NarrowblasExecutionProvider"
MICROSOFT = {"MatMulNBits", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"}


def declare(name, dtype, shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


class Graph:
    def __init__(self, prefix=""):
        self.prefix, self.nodes, self.initializers, self.inputs, self.feeds = prefix, [], [], [], {}

    def name(self):
        return f"{self.prefix}v{len(self.nodes) + len(self.initializers) + len(self.inputs)}"

    def value(self, array, constant=True, shaped=True):
        """A constant or an input. None gives an input that is left out."""
        if array is None:
            return ""
        name, array = self.name(), np.asarray(array)
        if constant:
            self.initializers.append(numpy_helper.from_array(array, name))
        else:
            self.inputs.append(declare(name, array.dtype, array.shape if shaped else None))
            self.feeds[name] = array
        return name

    def node(self, operator, *inputs, outputs=1, **attributes):
        names = [f"{self.name()}_{i}" for i in range(outputs)]
        inputs = list(inputs)
        while not inputs[-1]:
            inputs.pop()
        domain = "com.microsoft" if operator in MICROSOFT else ""
        self.nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names if outputs > 1 else names[0]

    def graph(self, outputs):
        declared = [declare(name, dtype) for name, dtype in outputs.items()]
        return helper.make_graph(self.nodes, "graph", self.inputs, declared, self.initializers)

    def model(self, outputs, microsoft=True):
        """`outputs` gives the type of each, by name."""
        imports = [helper.make_opsetid("", 17)] + microsoft * [
            helper.make_opsetid("com.microsoft", 1)
        ]
        return helper.make_model(self.graph(outputs), opset_imports=imports, ir_version=9)


def options(threads=1, take_all=True):
    """Most tests have small weights, so they ask for thin products to be taken too."""
    made = ort.SessionOptions()
    if take_all:
        made.add_session_config_entry("ep.narrowblasexecutionprovider.all", "1")
    made.intra_op_num_threads = threads
    made.add_session_config_entry("session.intra_op.allow_spinning", "0")
    made.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return made


def load(model, threads=1, take_all=True, **keywords):
    return nb.onnxruntime.session(model.SerializeToString(), options(threads, take_all), **keywords)


def stock(model):
    return ort.InferenceSession(model.SerializeToString(), options(), ["CPUExecutionProvider"])


def taken(session):
    """The operators that narrowblas runs, in alphabetical order."""
    parts = session.get_provider_graph_assignment_info()
    return sorted(n.op_type for p in parts if p.ep_name == PROVIDER for n in p.get_nodes())


def integers(rng, dtype, shape):
    """Half of them are at the ends of the range, where pairs of products overflow 16 bits."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = rng.integers(least, most + 1, shape)
    return np.where(rng.random(shape) < 0.5, rng.choice([least, most], shape), values).astype(dtype)


def pack(codes, bits):
    """Packs the last axis, lowest bits first, padding it to whole bytes."""
    spread = np.unpackbits(codes.astype(np.uint8)[..., None], -1, bits, bitorder="little")
    return np.packbits(spread.reshape(*codes.shape[:-1], -1), -1, bitorder="little")


class NBits:
    """Random weights for MatMulNBits. `zeros` is None, "packed" or "float"."""

    def __init__(self, rng, k, n, bits=4, block=32, dtype=np.float32, zeros=None, g_idx=None):
        groups = -(-k // block)
        codes = rng.integers(0, 1 << bits, (n, groups * block))
        points = np.full((n, groups), 1 << (bits - 1))
        self.attributes = {"K": k, "N": n, "bits": bits, "block_size": block}
        self.codes = pack(codes.reshape(n, groups, block), bits)
        self.scales = (rng.uniform(-1, 1, (n, groups)) / (1 << bits)).astype(dtype)
        self.zeros, self.g_idx = None, g_idx
        if zeros == "packed":
            points = rng.integers(0, 1 << bits, (n, groups))
            self.zeros = pack(points, bits)
        elif zeros == "float":
            self.zeros = points = rng.uniform(0, 1 << bits, (n, groups)).astype(dtype)
        group = np.arange(k) // block if g_idx is None else g_idx
        points, scales = points[:, group].astype(float), self.scales[:, group].astype(float)
        self.values = ((codes[:, :k] - points) * scales).T
        self.magnitudes = ((codes[:, :k] + points) * abs(scales)).T

    def constants(self, graph):
        return [graph.value(array) for array in (self.codes, self.scales, self.zeros, self.g_idx)]

    def node(self, graph, x, bias="", **attributes):
        inputs = x, *self.constants(graph), bias
        return graph.node("MatMulNBits", *inputs, **self.attributes | attributes)

    def check(self, y, x, bias=0, rounded=False):
        """f32 sums are within their documented bound. So is the rounding of x."""
        exact, x = x.astype(float) @ self.values + bias, abs(x.astype(float))
        bound = (len(self.values) + 8) * 2.0**-24 * (x @ self.magnitudes + abs(bias))
        if rounded:
            top = {2: 126, 4: 120, 8: 127}[self.attributes["bits"]]
            bound = bound + x.max(-1, keepdims=True) / (2 * top) * abs(self.values).sum(0)
        bound = bound + (abs(exact) + bound) * np.finfo(y.dtype).eps + np.finfo(y.dtype).tiny
        assert y.shape == exact.shape
        assert (abs(y - exact) <= bound).all()


def dynamic_quantise(x):
    least, most = x.min(initial=0), x.max(initial=0)
    scale = (most - least) / np.float32(255) if most > least else np.float32(1)
    zero = np.rint(np.clip(-least / scale, 0, 255))
    return np.clip(np.rint(x / scale) + zero, 0, 255).astype(np.uint8), scale, np.uint8(zero)


def integer_product(a, b, a_zero=None, b_zero=None):
    a, b = a.astype(np.int64), b.astype(np.int64)
    return (a if a_zero is None else a - a_zero) @ (b if b_zero is None else b - b_zero)


def check_scaled(y, sums, scale, bias=None):
    """Only a few roundings of f32 separate exact sums from the result."""
    product, bias = sums * scale, 0 if bias is None else bias.astype(float)
    assert y.shape == product.shape
    assert (
        abs(y - (product + bias)) <= 3 * np.finfo(y.dtype).eps * (abs(product) + abs(bias))
    ).all()
