"""The decorators that turn a loop into machine code."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numba.extending
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # One element of a structured array; Numba reads its fields as attributes.

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGES = ("throughput_core", "replay", "batch_trainer", "stream_monitor")


def _digest_of_sources() -> bytes:
    root = Path(__file__).parents[1]
    sources = sorted(path for package in _PACKAGES for path in (root / package).rglob("[!.]*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources)).digest()


_SOURCES = _digest_of_sources()


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own watches only a kernel's file, although it compiles in the constants and functions of others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _SOURCES, self._impl.locator.get_source_stamp()
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own first imports its whole compiler, and SciPy. Compiled code needs only the memory runtime.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk only costs the next start its speed.
            super().save_overload(signature, compiled)


def kernel(function: F) -> F:
    """Compile on first use, cache between starts, and run without the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # No folder is writable: each start then compiles afresh.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile into the kernels that call it, which spares counting references to its arrays."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))


def shared(function: F) -> F:
    """Stay plain NumPy for Python callers, and compile into the kernels that call it."""
    return cast(F, numba.extending.register_jitable(error_model="numpy")(function))
