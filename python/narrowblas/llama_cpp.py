"""Runs the models of llama-cpp-python on narrowblas."""

import ctypes
import importlib
import os

from . import _plugins

__all__ = ["enable"]


def enable() -> bool:
    """Loads the ggml plug-in into llama-cpp-python, for the models that are loaded from now on.

    Returns whether the plug-in accepted this ggml. If not, it has said why on stderr, and models
    run as they did before. A second call does no harm.
    """
    _plugins.need_linux("enable()")
    # A lookup in libllama also searches the libggml that it really uses, whatever that is called.
    llama = importlib.import_module("llama_cpp.llama_cpp")._lib
    load = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("ggml_backend_load", llama))
    return bool(load(os.fsencode(_plugins.path(_plugins.GGML))))
