"""Finds the source files whose content can affect a kernel's machine code.

Numba copies global constants and inlined functions into a kernel, so a kernel depends on its own
module and on every module of the same package that it imports, directly or transitively.
"""

import ast
import functools
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

_TOP_LEVEL_DEFINITION = re.compile(rb"\n(?:def |class |@)")


def hash_dependencies(source_path: Path) -> bytes:
    """Return a SHA-256 digest of `source_path` and all that it imports from its own package.

    The digest covers content only, so it does not depend on where the package is installed.
    """
    digests: dict[Path, bytes] = {}
    pending = [source_path]
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imported_paths = _inspect_module(path)
            pending += imported_paths
    return hashlib.sha256(b"".join(digests.values())).digest()


@functools.cache
def _inspect_module(path: Path) -> tuple[bytes, tuple[Path, ...]]:
    """Return the digest of a source file, and the files of its package that it imports."""
    source = path.read_bytes()
    root = _find_root(path.parent)
    parts = path.parts[len(root.parts) :]
    files = _list_module_files(root, parts[0])
    names = _iterate_imported_names(source, parts[:-1])
    return hashlib.sha256(source).digest(), tuple(files[name] for name in names if name in files)


@functools.cache
def _find_root(directory: Path) -> Path:
    """Return the innermost directory, from `directory` up, that is not a package."""
    return _find_root(directory.parent) if (directory / "__init__.py").exists() else directory


@functools.cache
def _list_module_files(root: Path, package: str) -> dict[tuple[str, ...], Path]:
    """Return the source file of each module of `root / package`, by its dotted name as a tuple."""
    files = {}
    for path in (root / package).rglob("*.py"):
        directories = path.parts[len(root.parts) : -1]
        files[directories if path.stem == "__init__" else (*directories, path.stem)] = path
    return files


def _iterate_imported_names(source: bytes, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the absolute dotted name, as a tuple, of everything that may be an imported module."""
    for node in _iterate_statements(_parse_imports(source)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                parts = tuple(alias.name.split("."))
                yield from (parts[:length] for length in range(1, len(parts) + 1))
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = (*base, *node.module.split(".")) if node.module else base
            yield module
            yield from ((*module, alias.name) for alias in node.names)


def _iterate_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, without the expressions, which are most nodes."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _iterate_statements(child)


def _parse_imports(source: bytes) -> ast.Module:
    """Parse `source` up to the first definition after its last `import` keyword.

    Parsing every file whole would add 0.2 s to each start.
    """
    definition = _TOP_LEVEL_DEFINITION.search(source, source.rfind(b"import") + 1)
    try:
        return ast.parse(source[: definition.start()] if definition else source)
    except SyntaxError:  # the match was inside a string, or followed a decorator
        return ast.parse(source)
