"""Short vectors of floats for numba kernels, which LLVM keeps in the processor's SIMD registers.

A kernel is compiled for a `width`: a tuple with one entry for every 16 floats, since a tuple's
length is part of its type. Offsets count floats from an array's start, and are not checked.
"""

import operator
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

STEP = 16
Width = tuple[int, ...]
_compiled: Any = partial(numba.njit, cache=True, nogil=True, no_cfunc_wrapper=True)
kernel: Any = _compiled(error_model="numpy")
vectorised: Any = _compiled(fastmath={"reassoc", "contract"})
"""For plain loops, whose sums LLVM may reorder."""
intrinsic: Any = numba.extending.intrinsic  # callers leave out its first argument
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


def width_for(channels: int) -> Width:
    """The widest vector, up to 64 floats, that fits in `channels`."""
    return (0,) * (4 if channels >= 4 * STEP else channels // STEP)


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count, self.vector = count, ir.VectorType(_FLOAT, count)
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Lanes) -> Any:
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(start, [arguments[1]]), lanes.vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    lanes = Lanes(STEP * len(width))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, lanes), align=4)

    return lanes(array, types.intp, width), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, lanes), 4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def add(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, lanes)
        before = builder.load(address, align=4)
        builder.store(builder.fadd(before, arguments[2], flags=("contract",)), address, 4)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def spread(_: Any, number: Any, width: Any) -> Any:
    """`number` in every lane."""
    lanes = Lanes(STEP * len(width))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(lanes.vector(ir.Undefined), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes.count)(None))

    return lanes(types.float32, width), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, lanes.vector])
        name = f"llvm.vector.reduce.fadd.v{lanes.count}f32"
        add_up = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(add_up, [_FLOAT(-0.0), arguments[0]], fastmath=("reassoc", "contract"))

    return types.float32(lanes), emit


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, right), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching a cache line. An offset past the array's end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, Lanes(STEP))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return left(left, right), emit

    def combine(left: Any, right: Any) -> Any:
        return apply(left, right)

    @overload(operation)
    def _(left: Any, right: Any) -> Any:
        if isinstance(left, Lanes) and left == right:
            return combine
        return None


for _operation, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
):
    _define(_operation, _instruction)
