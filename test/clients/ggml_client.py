"""Builds and runs graphs in any ggml, through its public functions."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np

TYPES = {
    "F32": 0, "F16": 1, "Q4_0": 2, "Q4_1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0": 8, "Q2_K": 10,
    "Q3_K": 11, "Q4_K": 12, "Q5_K": 13, "Q6_K": 14, "IQ4_NL": 20, "IQ4_XS": 23, "I32": 26,
    "BF16": 30, "TQ1_0": 34, "TQ2_0": 35, "MXFP4": 39,
}  # fmt: skip
QUANTISED = [name for name in TYPES if "_" in name or "FP4" in name]


class Arena(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool)]


class Ggml:
    """A libggml with the plug-in loaded."""

    def __init__(self, library, plugin):
        self.library = ctypes.CDLL(str(library))
        self.early_backend = self("backend_cpu_init")
        assert self("backend_load", bytes(plugin))
        self.device = self("backend_dev_by_type", 0)
        registry = self("backend_dev_backend_reg", self.device)
        lister = self("backend_reg_get_proc_address", registry, b"ggml_backend_dev_get_extra_bufts")
        self.ours = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(lister)(self.device)[0]
        assert self("backend_buft_name", self.ours, result=c_char_p) == b"narrowblas"
        self.plain = self("backend_cpu_buffer_type")

    def __call__(self, name, *arguments, result=c_void_p):
        """Calls ggml_NAME. Python's integers are passed as 64 bits, which suits pointers too."""
        function = getattr(self.library, "ggml_" + name)
        function.restype = result
        kinds = {int: c_int64, float: c_float}
        return function(*(kinds.get(type(x), lambda same: same)(x) for x in arguments))

    def has(self, kind):
        """Types after MXFP4 are newer than the oldest ggml that the plug-in serves."""
        return TYPES[kind] <= TYPES["MXFP4"] or hasattr(self.library, f"quantize_{kind.lower()}")

    def quantise(self, kind, floats):
        k, importance = floats.shape[-1], np.ones(floats.shape[-1], np.float32)
        blocks = np.empty((*floats.shape[:-1], self("row_size", TYPES[kind], k)), np.uint8)
        where = floats.ctypes.data, blocks.ctypes.data
        self("quantize_chunk", TYPES[kind], *where, 0, floats.size // k, k, importance.ctypes.data)
        return blocks


class Graph:
    """Tensors are addresses, and shapes are in NumPy's order. A stock graph avoids the plug-in."""

    def __init__(self, ggml, stock=False, threads=2):
        self.ggml, self.home, self.buffers = ggml, ggml.plain if stock else ggml.ours, []
        self.backend = (
            ggml("backend_cpu_init") if stock else ggml("backend_dev_init", ggml.device, None)
        )
        ggml("backend_cpu_set_n_threads", self.backend, threads)
        self.context = ggml("init", Arena(1 << 20, None, True))

    def close(self):
        for buffer in self.buffers:
            self.ggml("backend_buffer_free", buffer)
        self.ggml("backend_free", self.backend)
        self.ggml("free", self.context)

    def op(self, name, *arguments):
        return self.ggml(name, self.context, *arguments)

    def allocate(self, place):
        self.buffers.append(self.op("backend_alloc_ctx_tensors_from_buft", place))

    def place(self, kind, data, place):
        number = TYPES[kind]
        row = data.shape[-1] * data.itemsize // self.ggml("type_size", number)
        shape = [row * self.ggml("blck_size", number), *data.shape[-2::-1]]
        self.allocate(self.ggml.plain)
        tensor = self.op("new_tensor", number, len(shape), (c_int64 * len(shape))(*shape))
        self.allocate(place)
        self.write(tensor, np.ascontiguousarray(data))
        return tensor

    def weights(self, kind, blocks):
        return self.place(kind, blocks, self.home)

    def input(self, x, kind=None):
        names = {"float32": "F32", "float16": "F16", "int32": "I32"}
        return self.place(kind or names[x.dtype.name], x, self.ggml.plain)

    def overwrite(self, old, new):
        """Gives two results the same memory, as ggml's allocator does when it can."""
        self.allocate(self.ggml.plain)
        data = 248  # its offset in a tensor
        c_void_p.from_address(new + data).value = self.ggml("get_data", old)
        assert self.ggml("get_data", new) == self.ggml("get_data", old)

    def write(self, tensor, data, offset=0):
        self.ggml("backend_tensor_set", tensor, data.ctypes.data, offset, data.nbytes)

    def read(self, tensor, dtype=np.float32):
        data = np.empty(self.ggml("nbytes", tensor), np.uint8)
        self.ggml("backend_tensor_get", tensor, data.ctypes.data, 0, data.nbytes)
        return data.view(dtype)

    def build(self, *nodes):
        self.allocate(self.ggml.plain)
        graph = self.op("new_graph")
        for node in nodes:
            self.ggml("build_forward_expand", graph, node)
        return graph

    def run(self, *nodes):
        return self.ggml("backend_graph_compute", self.backend, self.build(*nodes), result=c_int)

    def compute(self, node):
        assert self.run(node) == 0
        return self.read(node)
