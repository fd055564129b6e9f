"""Links and optimizes LLVM modules, in place of Numba's code libraries.

Numba links all callees into each function and optimizes the result, so a function at call depth
n is optimized n times. Here each function is only simplified, and a kernel is optimized once.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen

_OPTIMIZATION_LEVEL = 2


class _SimplifyingLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        _run_passes(self, module, "sroa", "instruction_combine", "simplify_cfg", "refprune")


class InlineLibrary(_SimplifyingLibrary):
    """The IR of one inlined function, without its callees and without machine code."""

    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no global variable to set

    def finalize(self) -> None:
        """Record what a cache entry of any caller must run when it is loaded."""
        self._reload_init.update(*(callee._reload_init for callee in self._linking_libraries))
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """Return the null pointer."""
        return 0

    def _get_module_for_linking(self) -> Any:
        return self._final_module


class KernelLibrary(_SimplifyingLibrary):
    """The machine code of a kernel, with all the functions that it calls."""

    def finalize(self) -> None:
        """Link, optimize and load the kernel."""
        self._exported_names = {function.name for function in self.get_defined_functions()}
        self._linking_libraries: list[Any] = _collect_callees(self)
        super().finalize()

    def _optimize_final_module(self) -> None:
        _optimize_module(self, self._final_module, self._exported_names)


def emit_object_code(library: InlineLibrary, function_name: str, symbol: str) -> bytes:
    """Return an object file that exports only `function_name` of `library`, as `symbol`."""
    module = library._get_module_for_linking().clone()
    for callee in _collect_callees(library):
        module.link_in(callee._get_module_for_linking(), preserve=True)
    module.get_function(function_name).name = symbol
    _optimize_module(library, module, {symbol})
    return bytes(library._codegen._tm.emit_object(module))


def _collect_callees(library: Any) -> list[Any]:
    """Return each library that must be linked into `library`, once."""
    callees = dict.fromkeys(library._linking_libraries)
    for callee in (pending := list(callees)):
        if isinstance(callee, InlineLibrary):
            pending += [
                key for key in dict.fromkeys(callee._linking_libraries) if key not in callees
            ]
            callees |= dict.fromkeys(callee._linking_libraries)
    return list(callees)


def _optimize_module(library: Any, module: Any, exported_names: set[str]) -> None:
    for function in module.functions:
        if not function.is_declaration and function.name not in exported_names:
            function.linkage = "linkonce_odr"  # if internal, a called kernel would be inlined
    # Each function has a global variable. Loading a cache entry iterates over those that remain.
    for variable in module.global_variables:
        if variable.linkage == codegen.ll.Linkage.common:
            variable.linkage = "linkonce_odr"
    _run_passes(library, module, "always_inliner", "global_dead_code_eliminate", "refprune")
    pass_manager, pass_builder = library._codegen._module_pass_manager(opt=_OPTIMIZATION_LEVEL)
    pass_manager.run(module, pass_builder)


def _run_passes(library: Any, module: Any, *pass_names: str) -> None:
    pass_manager = codegen.ll.create_new_module_pass_manager()
    for name in pass_names:
        getattr(pass_manager, f"add_{name}_pass")()
    pass_manager.run(module, library._codegen._pass_builder())
