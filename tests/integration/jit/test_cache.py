"""The kernel cache, across processes: entries are reused, never stale, and replaced if damaged."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

KERNEL_MODULE = """
from graphmine_stream.jit.decorators import kernel
{import_statement}

@kernel
def read_constant():
    return {expression}
"""
MAIN = """
from sample.inner.kernels import read_constant
print(read_constant(), "loaded" if read_constant.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "sample"
    (directory / "inner").mkdir(parents=True)
    (directory / "__init__.py").write_text("")
    (directory / "constants.py").write_text("VALUE = 1\n")
    (directory / "inner/__init__.py").write_text("from sample.constants import VALUE\n")
    write_kernel(directory, "from sample.inner import VALUE", "VALUE")
    return directory


def write_kernel(package, import_statement, expression):
    source = KERNEL_MODULE.format(import_statement=import_statement, expression=expression)
    (package / "inner/kernels.py").write_text(source)


def run_kernel(package):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", MAIN]
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).strip()


@pytest.mark.parametrize(
    ("import_statement", "expression"),
    [
        ("from sample.inner import VALUE", "VALUE"),
        ("from sample import constants", "constants.VALUE"),
        ("from ..constants import VALUE", "VALUE"),
    ],
    ids=["re-export", "module import", "relative import"],
)
def test_editing_an_imported_constant_recompiles(package, import_statement, expression):
    write_kernel(package, import_statement, expression)
    assert run_kernel(package) == "1 compiled"
    (package / "constants.py").write_text("VALUE = 2\n")
    assert run_kernel(package) == "2 compiled"


@pytest.mark.parametrize(
    "corrupt_entry",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:500] + b"?" * 9 + data[509:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_damaged_entry_is_recompiled_and_replaced(package, corrupt_entry):
    run_kernel(package)
    (entry,) = package.parent.glob("cache/*/*")
    entry.write_bytes(corrupt_entry(entry.read_bytes()))
    assert run_kernel(package) == "1 compiled"
    assert run_kernel(package) == "1 loaded"


def test_concurrent_processes_compile_a_kernel_once(package):
    with ThreadPoolExecutor() as pool:
        outputs = sorted(pool.map(run_kernel, [package] * 3))
    assert outputs == ["1 compiled", "1 loaded", "1 loaded"]
    assert len(list(package.parent.glob("cache/*/*"))) == 1


def test_unwritable_cache_only_costs_compile_time(package):
    (package.parent / "cache").write_text("a file in place of the directory")
    assert run_kernel(package) == "1 compiled"
