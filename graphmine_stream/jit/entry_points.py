"""Calls a kernel without Numba's dispatch, which costs microseconds for nested named tuples."""

from collections.abc import Callable
from typing import Any, cast

import numba


def bind_entry_point[F: Callable[..., Any]](function: F, *arguments: Any) -> F:
    """Return the compiled code of the kernel `function` for the types of `arguments`.

    Nothing checks the arguments of a call to the result, so they must have exactly those types.
    """
    signature = tuple(map(numba.typeof, arguments))
    return cast(F, cast(Any, function).compile(signature))
