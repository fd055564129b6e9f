"""The on-disk cache of compiled kernels. It replaces Numba's, which ignores changes to callees.

1. An entry is one file, named by a hash of everything that determines its machine code, so it is
   never stale, and concurrent processes share no index.
2. An entry that is missing, unreadable or fails its checksum is compiled again.
3. Entries are in the user's cache directory, so the installation can be read-only.
4. A process that needs an entry which another is compiling waits for it, up to a timeout.
"""

import contextlib
import fcntl
import functools
import hashlib
import logging
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from graphmine_stream.jit.dependencies import hash_dependencies

LOCK_TIMEOUT_SECONDS = 30

_LOCK_POLL_SECONDS = 0.02
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def get_cache_directory() -> Path:
    """Return `NUMBA_CACHE_DIR` if it is set, else a directory in the user's cache."""
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(configured)
    return platformdirs.user_cache_path("graphmine-stream") / "kernels"


def enable_caching(dispatcher: Any) -> None:
    """Make a Numba dispatcher load and save its overloads in this cache."""
    cache = dispatcher._cache = _KernelCache(dispatcher.py_func)
    compile_overload = dispatcher.compile

    def compile_exclusively(argument_types: Any) -> Any:
        with lock_entry(cache.get_path(argument_types, dispatcher.targetctx.codegen())):
            return compile_overload(argument_types)

    dispatcher.compile = compile_exclusively


def can_add_first_entry(dispatcher: Any) -> bool:
    """Return whether the kernel `dispatcher` has no entry, and the cache is writable."""
    directory, name = dispatcher._cache.directory, dispatcher._cache.name
    with contextlib.suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    return os.access(directory, os.W_OK) and not any(directory.glob(f"{name}-*"))


@contextlib.contextmanager
def lock_entry(path: Path) -> Iterator[None]:
    """Hold Numba's compiler lock and, if the entry `path` is missing, exclude other processes."""
    with global_compiler_lock, contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                lock_path = path.with_name(f".{path.name}.lock")
                _acquire_lock(stack.enter_context(lock_path.open("wb")).fileno())
                stack.callback(lock_path.unlink, missing_ok=True)
        yield


def _acquire_lock(descriptor: int) -> None:
    """Return without the lock after `LOCK_TIMEOUT_SECONDS`, since its holder may be suspended."""
    for _ in range(round(LOCK_TIMEOUT_SECONDS / _LOCK_POLL_SECONDS)):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        threading.Event().wait(_LOCK_POLL_SECONDS)  # the library does not import `time`
    return None


@functools.cache
def _hash_build_inputs(source_file: str) -> str:
    """Return a hash of the sources, tool versions and options behind one module's kernels."""
    versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__)
    options = (numba.config.BOUNDSCHECK, int(numba.config.OPT))
    toolchain = repr((*versions, np.__version__, *options)).encode()
    return hashlib.sha256(toolchain + hash_dependencies(Path(source_file))).hexdigest()[:20]


@functools.cache
def _log_first_compilation() -> None:
    message = "Compiling kernels for this machine. This happens once."
    logging.getLogger(__name__).info(message)


class FunctionCache:
    """The entries of one function: one file for each argument signature and CPU model."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # Hashed now, so that an upgrade on disk cannot label the code that this process imported.
        self.directory = get_cache_directory() / _hash_build_inputs(function.__code__.co_filename)
        self.name = f"{function.__module__}.{function.__qualname__}"

    def get_path(self, argument_types: Any, codegen: Any) -> Path:
        """Return the file of the entry for `argument_types` on the CPU that `codegen` targets."""
        key = repr(([*map(_describe_type, argument_types)], codegen.magic_tuple())).encode()
        return self.directory / f"{self.name}-{hashlib.sha256(key).hexdigest()[:20]}"

    def load_entry(self, path: Path) -> Any:
        """Return the entry at `path`, or None if the caller must compile."""
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return pickle.loads(payload)
        _log_first_compilation()
        return None

    def save_entry(self, path: Path, entry: object) -> None:
        """Write `entry` atomically. A full or read-only cache only costs compile time."""
        payload = serialize.dumps(entry)
        with contextlib.suppress(OSError):
            self.directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.directory) as temporary_directory:
                temporary_path = Path(temporary_directory, "entry")
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(path)


class _KernelCache(FunctionCache, caching.NullCache):  # type: ignore[misc]
    """Implements the cache interface of Numba's dispatcher."""

    def load_overload(self, argument_types: Any, target_context: Any) -> Any:
        """Return the cached compile result, or None if the caller must compile."""
        # Numba's cache calls `target_context.refresh()` here, which imports its whole compiler.
        rtsys.initialize(target_context)
        entry = self.load_entry(self.get_path(argument_types, target_context.codegen()))
        return entry and compiler.CompileResult._rebuild(target_context, *entry)

    def save_overload(self, argument_types: Any, result: Any) -> None:
        """Store a compile result."""
        if result.library.has_dynamic_globals:
            raise TypeError(f"kernel {self.name} reads a global array that is too large to cache")
        self.save_entry(self.get_path(argument_types, result.codegen), result._reduce())


def _describe_type(numba_type: Any) -> object:
    """Return a value whose `repr` identifies `numba_type`, with a named tuple's field names."""
    if isinstance(numba_type, numba.types.BaseTuple):
        tuple_class = getattr(numba_type, "instance_class", tuple)
        element_types = [*map(_describe_type, numba_type)]
        return tuple_class, getattr(numba_type, "fields", ()), element_types
    return str(numba_type)
