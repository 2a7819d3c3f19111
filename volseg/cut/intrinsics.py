"""Two machine operations that the solver's inner loops need and Numba does not offer."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from volseg.compiled import kernel

# The solver's kernels allocate nothing, so they can do without reference counts.
loop = kernel(_nrt=False)
step = kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
# For a large step with few callers: Numba pastes it in, and does not also compile it on its own.
part = kernel(inline="always")


@intrinsic
def _pointer(_: Any, array: Any) -> Any:
    """A contiguous array's first element. Indexing a pointer is flat, and a negative index does not wrap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return (types.CPointer(array.dtype)(array), generate) if array.layout == "C" else None


@intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a number that is not 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return types.int64(types.int64), generate


pointer: Any = _pointer
lowest_bit: Any = _lowest_bit
