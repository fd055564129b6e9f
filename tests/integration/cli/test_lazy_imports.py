"""The modules that a new interpreter loads on import."""

import importlib.util
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("imported_module", "deferred_module"),
    [
        ("graphmine_stream", "numpy"),
        ("graphmine_stream.mining.settings", "numba"),
        ("graphmine_stream.pipeline.snapshot", "numba"),
        ("graphmine_stream.pipeline.stats", "numba"),
        ("graphmine_stream.mining.algorithms", "graphmine_stream.mining.frequent_pages"),
    ],
)
def test_import_does_not_load_deferred_module(imported_module, deferred_module):
    assert importlib.util.find_spec(deferred_module)
    code = f"import sys, {imported_module}; sys.exit({deferred_module!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
