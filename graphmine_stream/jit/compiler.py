"""Compiler pipelines for inlined functions, built on Numba's private compiler interfaces.

docs/kernels.md gives the measured benefit of each use.
"""

from typing import Any

from numba import types
from numba.core import compiler, compiler_machinery, ir, typed_passes

from graphmine_stream.jit.libraries import InlineLibrary, KernelLibrary


class InlineCompiler(compiler.Compiler):  # type: ignore[misc]
    """Emits LLVM IR for linking into kernels, but no machine code, which would never run."""

    def define_pipelines(self) -> Any:
        self.state.library = InlineLibrary(self.state.targetctx.codegen(), "inline")
        return super().define_pipelines()


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """Emits the machine code of a kernel and of all the functions that it inlines."""

    def define_pipelines(self) -> Any:
        self.state.library = KernelLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class _UnsignedIndexPass(compiler_machinery.FunctionPass):  # type: ignore[misc]
    """Retypes the integer indexes of array reads and writes as unsigned."""

    _name = "unsigned_indexes"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            is_indexing = isinstance(node, ir.SetItem) or getattr(node, "op", "") == "getitem"
            if is_indexing and isinstance(signature.args[0], types.Array):
                array_type, index_type, *value_types = signature.args
                argument_types = (array_type, _to_unsigned_type(index_type), *value_types)
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(args=argument_types)
        return True


compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)(_UnsignedIndexPass)


def _to_unsigned_type(index_type: Any) -> Any:
    if isinstance(index_type, types.BaseTuple):
        return types.Tuple([*map(_to_unsigned_type, index_type)])
    is_integer = isinstance(index_type, types.Integer | types.IntEnumMember)
    return types.uintp if is_integer else index_type


class UnsignedIndexCompiler(InlineCompiler):
    """An `InlineCompiler` that also applies `_UnsignedIndexPass`."""

    def define_pipelines(self) -> list[Any]:
        (pass_manager,) = super().define_pipelines()
        pass_manager.add_pass_after(_UnsignedIndexPass, typed_passes.NopythonRewrites)
        pass_manager.finalize()
        return [pass_manager]


def disable_literal_specialization(dispatcher: Any) -> None:
    """Make `dispatcher` compile once for each argument type, not once for each constant."""
    get_call_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda argument_types, keyword_types: get_call_template(
        [*map(types.unliteral, argument_types)], keyword_types
    )
