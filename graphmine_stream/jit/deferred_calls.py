"""Calls from a kernel to a function that is compiled, or loaded, when it is first reached.

The caller holds a function pointer, initially null. While it is null, a call acquires the GIL and
asks Python for the address. The caller needs only the callee's return type, which is annotated.
"""

import functools
import importlib
import pickle
import typing
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from graphmine_stream.jit.cache import FunctionCache, lock_entry
from graphmine_stream.jit.libraries import emit_object_code

_SCALAR_TYPES = {
    int: types.int64,
    bool: types.boolean,
    float: types.float64,
    type(None): types.none,
}

# The callees of the kernels that this process has compiled or loaded.
_known_callees: dict[_Callee, None] = {}


def create_deferred_function(inline_function: Any) -> Any:
    """Return an intrinsic that calls `inline_function` through a pointer."""
    function = inline_function.py_func

    def resolve_signature(_: Any, *argument_types: Any) -> Any:
        tuple_type = types.StarArgTuple.from_types([*map(types.unliteral, argument_types)])
        callee = _Callee(function.__module__, function.__name__, pickle.dumps(tuple(tuple_type)))
        return _get_return_type(function)(tuple_type), functools.partial(_emit_call, callee)

    deferred_function = intrinsic(resolve_signature)
    deferred_function.inline_function = inline_function
    deferred_function.cache = FunctionCache(function)
    return deferred_function


def compile_deferred_functions() -> None:
    """Compile every deferred function that the kernels used so far can reach."""
    compiled: set[_Callee] = set()
    while pending := _known_callees.keys() - compiled:
        for callee in pending:
            callee.load_address()
        compiled |= pending


class _Callee(NamedTuple):
    """One overload of a deferred function. It is pickled into its callers' machine code."""

    module_name: str
    function_name: str
    pickled_argument_types: bytes

    def register(self) -> None:
        _known_callees[self] = None

    def load_address(self) -> int:
        module = importlib.import_module(self.module_name)
        with global_compiler_lock:
            return _load_address(
                getattr(module, self.function_name), pickle.loads(self.pickled_argument_types)
            )


@functools.cache
def _load_address(deferred_function: Any, argument_types: tuple[Any, ...]) -> int:
    """Return the address of an overload's machine code, which is compiled unless it is cached."""
    dispatcher, cache = deferred_function.inline_function.dispatcher, deferred_function.cache
    codegen = dispatcher.targetctx.codegen()
    path = cache.get_path(argument_types, codegen)
    symbol = f"{path.parent.name}.{path.name}"
    with lock_entry(path):
        if (entry := cache.load_entry(path)) is None:
            dispatcher.compile(_get_return_type(dispatcher.py_func)(*argument_types))
            result = dispatcher.overloads[argument_types]
            object_code = emit_object_code(result.library, result.fndesc.llvm_func_name, symbol)
            entry = object_code, list(result.library._reload_init)
            cache.save_entry(path, entry)
    object_code, registrations = entry
    for register_callee in registrations:
        register_callee()
    engine = codegen._engine._ee
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))


def _get_return_type(function: Any) -> Any:
    return _to_numba_type(typing.get_type_hints(function)["return"])


def _to_numba_type(annotation: Any) -> Any:
    if isinstance(annotation, typing.TypeAliasType):
        return _to_numba_type(annotation.__value__)
    if typing.get_origin(annotation) is tuple:
        return types.Tuple([*map(_to_numba_type, typing.get_args(annotation))])
    if annotation not in _SCALAR_TYPES:
        raise TypeError(f"a deferred function returns scalars or tuples of them, not {annotation}")
    return _SCALAR_TYPES[annotation]


def _emit_call(callee: _Callee, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    callee.register()
    context.active_code_library._reload_init.add(callee.register)
    return_type, argument_types = signature.return_type, tuple(signature.args[0])
    pointer_type = context.call_conv.get_function_type(return_type, argument_types).as_pointer()
    variable = ir.GlobalVariable(
        builder.module, pointer_type, builder.module.get_unique_name("callee")
    )
    variable.initializer, variable.linkage = pointer_type(None), "internal"
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(variable))):
        address = _emit_address_request(callee, context, builder)
        builder.store(builder.bitcast(address, pointer_type), variable)
    arguments = cgutils.unpack_tuple(builder, values[0], len(argument_types))
    status, result = context.call_conv.call_function(
        builder, builder.load(variable), return_type, argument_types, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


def _emit_address_request(callee: _Callee, context: Any, builder: Any) -> Any:
    """Emit a call of `callee.load_address`. An exception, such as an interrupt, ends the kernel."""
    python = context.get_python_api(builder)
    gil_state = python.gil_ensure()

    def return_if_null(value: Any) -> Any:
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, value)):
            python.gil_release(gil_state)
            context.call_conv.return_exc(builder)
        return value

    method = return_if_null(python.unserialize(python.serialize_object(callee.load_address)))
    address = python.long_as_voidptr(return_if_null(python.call_function_objargs(method, [])))
    python.gil_release(gil_state)
    return address
