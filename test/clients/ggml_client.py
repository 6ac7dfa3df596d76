"""Builds and runs graphs in any ggml, through its public functions."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np
from gguf_blocks import TYPES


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
