"""The decorators that turn a loop into machine code."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # One element of a structured array; Numba reads its fields as attributes.

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use, cache between starts, and run without the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # No folder is writable: each start then compiles afresh.
        compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile into the kernels that call it, which spares counting references to its arrays."""
    return cast(F, numba.njit(function, inline="always", error_model="numpy"))
