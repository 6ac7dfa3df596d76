"""How many threads a call uses, and which instruction sets."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import _narrowblas as _c
from ._arrays import whole


def _count(count: int) -> int:
    return whole(count, "the number of threads", 0, _c.MAX_THREADS) or _c.get_num_cpus()


def get_num_threads() -> int:
    """How many threads a call from this thread may use."""
    return _c.get_num_threads()


def set_num_threads(count: int) -> None:
    """Sets how many threads a call may use, for the whole process; 0 means one for each CPU.
    The default is NBL_NUM_THREADS, or else 1. No result depends on the count."""
    _c.set_num_threads(_count(count))


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Within `with nb.threads(4):`, calls from this thread use up to 4; 0 means all the CPUs."""
    previous = _c.set_local_threads(_count(count), False)
    try:
        yield
    finally:
        _c.set_local_threads(*previous)


def get_isa() -> str:
    """The best instruction set that the kernels may use on this CPU."""
    return _c.get_isa()


def set_isa(name: str | None) -> None:
    """Caps the instruction set for the whole process, as NBL_ISA does. None removes the cap."""
    _c.set_isa(name)


with suppress(ImportError, AttributeError):  # threadpoolctl takes other libraries from 3.2 on
    import threadpoolctl

    class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "narrowblas"
        filename_prefixes = ("_narrowblas",)
        check_symbols = ("PyInit__narrowblas",)

        def get_version(self) -> str:
            return _c.VERSION

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # Changes the setting that is in force: this thread's if it has one.
            local, on_host = _c.set_local_threads(0, False)
            _c.set_local_threads(local and _count(num_threads), on_host)
            if not local:
                set_num_threads(num_threads)

        def set_additional_attributes(self) -> None:
            self.architecture = get_isa()

    threadpoolctl.register(_Controller)
