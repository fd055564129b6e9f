"""The decorators that compile hot loops. docs/kernels.md explains when to use each."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba

from graphmine_stream.jit.cache import enable_caching
from graphmine_stream.jit.compiler import (
    InlineCompiler,
    KernelCompiler,
    UnsignedIndexCompiler,
    disable_literal_specialization,
)
from graphmine_stream.jit.deferred_calls import create_deferred_function


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile and cache a function that Python or another kernel calls. It releases the GIL."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    enable_caching(dispatcher)
    return cast(F, dispatcher)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call, and inline it into them.

    It must not allocate or return an array: it is compiled without reference counting, which
    costs two atomic operations for each array argument. A negative index counts from the end.
    """
    return cast(F, _InlineFunction(function, InlineCompiler))


def inline_unsigned[F: Callable[..., Any]](function: F) -> F:
    """Like `inline`, but computed array indexes are unsigned, which removes a sign test.

    An index of -1 therefore reads or writes *outside* the array. Constant arguments do not cause
    additional compilations.
    """
    return cast(F, _InlineFunction(function, UnsignedIndexCompiler))


def deferred[F: Callable[..., Any]](function: F) -> F:
    """Make an inlined function a separate one, which is compiled and cached at its first call.

    Put it above `inline` or `inline_unsigned`, on a module-level function that is large or rarely
    reached. Its return annotation must be `int`, `bool`, `float`, `None` or a tuple of those.
    """
    return cast(F, create_deferred_function(function))


class _InlineFunction:
    """Creates its dispatcher when a caller is compiled. Loading a cached caller needs none."""

    def __init__(self, function: Callable[..., Any], pipeline_class: type) -> None:
        self.py_func, self._pipeline_class = function, pipeline_class

    @functools.cached_property
    def dispatcher(self) -> Any:
        options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
        dispatcher = numba.njit(
            forceinline=True, error_model="numpy", pipeline_class=self._pipeline_class, **options
        )(self.py_func)
        if self._pipeline_class is UnsignedIndexCompiler:
            disable_literal_specialization(dispatcher)
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self.dispatcher)
