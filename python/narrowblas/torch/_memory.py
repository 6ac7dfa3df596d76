"""Memory for weights, in large pages. Decoding reads weights a tenth faster from those."""

from __future__ import annotations

import ctypes
import mmap
import threading
import weakref
from contextlib import suppress

import torch

from .._arrays import CACHE_LINE

_SLAB = 16 << 20  # most layers are too small to fill large pages alone, so they share these
_lock = threading.Lock()
_newest: weakref.ref[mmap.mmap] | None = None  # its position is where its free room starts


def _mapping(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # a system without them
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def allocate(size: int) -> torch.Tensor:
    """Bytes that start on a cache line. A slab is freed with the last tensor in it."""
    global _newest
    with _lock, torch.inference_mode(False):  # so that the tensor counts its changes
        slab = _newest() if _newest else None
        if size > _SLAB // 4:
            slab = _mapping(size + CACHE_LINE)
        elif slab is None or slab.tell() + size > _SLAB:
            _newest = weakref.ref(slab := _mapping(_SLAB))
        start = slab.tell()
        slab.seek(start + size + -size % CACHE_LINE)
        tensor = torch.frombuffer(slab, dtype=torch.uint8, count=size, offset=start)
    tensor.untyped_storage().is_in_slab = True
    return tensor


def owned(given: torch.Tensor) -> torch.Tensor:
    """These bytes, copied if they came from a file. They might lie in a mapping of it."""
    given, storage = given.detach().flatten(), given.untyped_storage()
    if storage.resizable() or hasattr(storage, "is_in_slab"):
        return given
    return allocate(len(given)).copy_(given)


def trim_heap() -> None:
    """glibc seldom reuses the holes that large tensors leave, so they must go back to the system."""
    with suppress(AttributeError, TypeError):  # another C library, or Windows
        ctypes.CDLL(None).malloc_trim(0)
