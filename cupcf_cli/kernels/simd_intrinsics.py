"""The compiled form of each operation in `simd.py`, written with numba's extension API.

Each decorated function emits the LLVM instructions of one operation.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from cupcf_cli.kernels import simd


class VectorType(numba.types.Type):  # type: ignore[misc]
    """The numba type of a SIMD vector of float32 or float64."""

    def __init__(self, scalar_type: Any) -> None:
        self.scalar_type = scalar_type
        self.lane_count = 8 * simd.VECTOR_BYTES // scalar_type.bitwidth
        llvm_scalar_type = ir.FloatType() if scalar_type.bitwidth == 32 else ir.DoubleType()
        self.llvm_type = ir.VectorType(llvm_scalar_type, self.lane_count)
        super().__init__(f"Vector({scalar_type})")


register_model(VectorType)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm_type))


def _register_intrinsic(
    operation: Callable[..., Any], infer_return_type: Any, *type_classes: Any
) -> Callable[[Any], None]:
    """Register the decorated function as the lowering of `operation` for argument types of `type_classes`."""

    def infer_type(*argument_types: Any) -> Any:
        if all(map(isinstance, argument_types, type_classes, strict=True)):
            return infer_return_type(*argument_types)
        return None

    def register_lowering(emit_instructions: Any) -> None:
        # numba inspects the typer's signature, so it cannot be variadic.
        typers = {1: lambda a: infer_type(a), 2: lambda a, b: infer_type(a, b), 3: lambda a, b, c: infer_type(a, b, c)}
        type_callable(operation)(lambda context: typers[len(type_classes)])
        lower_builtin(operation, *type_classes)(emit_instructions)

    return register_lowering


def _emit_pointer(context: Any, builder: Any, signature: Any, array: Any, offset: Any) -> Any:
    """Emit the address of the vector that starts at `offset` of the flattened array."""
    array_type = signature.args[0]
    offset = context.cast(builder, offset, signature.args[1], numba.intp)
    array_struct = cgutils.create_struct_proxy(array_type)(context, builder, value=array)
    vector_type = VectorType(array_type.dtype)
    if numba.config.BOUNDSCHECK:
        for index in (offset, builder.add(offset, offset.type(vector_type.lane_count - 1))):
            cgutils.do_boundscheck(context, builder, index, array_struct.nitems)
    return builder.bitcast(builder.gep(array_struct.data, [offset]), vector_type.llvm_type.as_pointer())


def _emit_vector(builder: Any, vector_type: VectorType, scalars: list[Any]) -> Any:
    vector = vector_type.llvm_type(None)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, ir.IntType(32)(lane))
    return vector


@_register_intrinsic(simd.get_lane_count, lambda array: numba.int64, numba.types.Array)
def _emit_lane_count(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return ir.IntType(64)(VectorType(signature.args[0].dtype).lane_count)


@_register_intrinsic(simd.load, lambda array, offset: VectorType(array.dtype), numba.types.Array, numba.types.Integer)
def _emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_emit_pointer(context, builder, signature, *arguments), align=4)


@_register_intrinsic(simd.store, lambda *types: numba.void, numba.types.Array, numba.types.Integer, VectorType)
def _emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, offset, vector = arguments
    builder.store(vector, _emit_pointer(context, builder, signature, array, offset), align=4)
    return context.get_dummy_value()


@_register_intrinsic(simd.broadcast_scalar, VectorType, numba.types.Float)
def _emit_broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _emit_vector(builder, signature.return_type, [arguments[0]] * signature.return_type.lane_count)


@_register_intrinsic(simd.pack_vector, lambda scalars: VectorType(scalars.dtype), numba.types.UniTuple)
def _emit_pack(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    scalars = [builder.extract_value(arguments[0], lane) for lane in range(4)]
    return _emit_vector(builder, signature.return_type, scalars)


@_register_intrinsic(simd.sqrt_lanes, lambda vector: vector, VectorType)
def _emit_sqrt(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector_type = signature.return_type
    name = f"llvm.sqrt.v{vector_type.lane_count}f{vector_type.scalar_type.bitwidth}"
    function_type = ir.FunctionType(vector_type.llvm_type, [vector_type.llvm_type])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@_register_intrinsic(simd.sum_lanes, lambda vector: vector.scalar_type, VectorType)
def _emit_lane_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = arguments[0]
    lane_count = signature.args[0].lane_count
    while lane_count := lane_count // 2:
        mask_type = ir.VectorType(ir.IntType(32), lane_count)
        low_half = builder.shuffle_vector(vector, vector, mask_type(list(range(lane_count))))
        high_half = builder.shuffle_vector(vector, vector, mask_type(list(range(lane_count, 2 * lane_count))))
        vector = builder.fadd(low_half, high_half)
    return builder.extract_element(vector, ir.IntType(32)(0))


@_register_intrinsic(simd.is_any_greater, lambda left, right: numba.boolean, VectorType, VectorType)
def _emit_any_greater(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    mask_type = ir.IntType(signature.args[0].lane_count)
    mask = builder.bitcast(builder.fcmp_ordered(">", *arguments), mask_type)
    return builder.icmp_unsigned("!=", mask, mask_type(0))


@_register_intrinsic(simd.prefetch, lambda *types: numba.void, numba.types.Array, numba.types.Integer)
def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, offset = arguments
    data = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=array).data
    address = builder.gep(data, [context.cast(builder, offset, signature.args[1], numba.intp)])
    flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # Read access, highest locality, data cache.
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *flags])
    return context.get_dummy_value()


def _register_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    @_register_intrinsic(operation, lambda left, right: left if left == right else None, VectorType, VectorType)
    def emit_instruction(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_register_arithmetic(operator.add, "fadd")
_register_arithmetic(operator.sub, "fsub")
_register_arithmetic(operator.mul, "fmul")
_register_arithmetic(operator.truediv, "fdiv")
register_jitable(forceinline=True)(simd.add_in_place)
