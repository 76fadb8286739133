"""A Numba value that holds one number for each of ``WIDTH`` neighbouring clusters.

The hot loops fold many columns into a few clusters. LLVM does not vectorise that by itself,
because the number of clusters is small and unknown, so it keeps the running product in memory.
``Vector`` is an LLVM vector: it stays in registers and has the usual arithmetic, with scalars
broadcast. Arrays that are read this way are C-ordered, and their last axis is ``padded``.

Nothing in this file knows about the model.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
_INT = ir.IntType(32)
_ANY_ORDER = ("reassoc", "nnan", "nsz")


def _needs_compiler(*_: Any) -> None:
    raise RuntimeError(
        "The table estimators weigh clusters with SIMD instructions, which only compiled code can "
        "run. Unset the environment variable NUMBA_DISABLE_JIT."
    )


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation in LLVM. Callers do not pass its first argument."""
    return _needs_compiler if config.DISABLE_JIT else extending.intrinsic(function)  # type: ignore[attr-defined]


def padded(n: int) -> int:
    """The smallest multiple of ``WIDTH`` that is at least ``n``."""
    return -(-n // WIDTH) * WIDTH


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """Zeros on cache lines of their own, so that lanes load fast and threads do not collide."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, WIDTH)(None))


def _as_vector(context: Any, builder: Any, value: Any, kind: types.Type, wanted: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return _broadcast(builder, context.cast(builder, value, kind, wanted.dtype))


def _bits(vector: Any) -> int:
    return 64 if vector.type.element == ir.DoubleType() else 32


def _llvm(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    name = f"llvm.{name}.v{WIDTH}f{_bits(args[-1])}"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, fastmath=flags)


def _elementwise(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Make ``function`` work on lanes by ``emit(builder, *vectors)``."""

    def result(*kinds: types.Type) -> Vector | None:
        return next((kind for kind in kinds if isinstance(kind, Vector)), None)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        vectors = [_as_vector(context, builder, *pair, signature.return_type) for pair in pairs]
        return emit(builder, *vectors)

    typer = (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b))
    type_callable(function)(lambda _: typer)
    mixed = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for kinds in [(Vector,)] if arity == 1 else mixed:
        lower_builtin(function, *kinds)(lower)


def _filled(vector_type: Any, value: float) -> Any:
    return vector_type([vector_type.element(value)] * WIDTH)


def _polynomial(builder: Any, x: Any, coefficients: list[Any]) -> Any:
    terms = [
        _broadcast(builder, x.type.element(c) if isinstance(c, float) else c) for c in coefficients
    ]
    result = terms[-1]
    for term in terms[-2::-1]:
        result = _llvm(builder, "fmuladd", x.type, result, x, term)
    return result


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _float_format(x: Any) -> tuple[Any, int, int]:
    """The integer vector type of the same size, the bits of the fraction and the exponent bias."""
    fraction, bias = (52, 1023) if _bits(x) == 64 else (23, 127)
    return ir.VectorType(ir.IntType(_bits(x)), WIDTH), fraction, bias


def _exp(builder: Any, x: Any) -> Any:
    """exp(x) = 2**n exp(r) with |r| < 0.35, for x < 700; zero well before it would be subnormal."""
    integers, fraction, bias = _float_format(x)
    floor = _filled(x.type, -0.5 * bias)
    safe = _maximum(builder, x, floor)
    n = _llvm(builder, "rint", x.type, builder.fmul(safe, _filled(x.type, 1 / math.log(2))))
    r = _llvm(builder, "fmuladd", x.type, n, _filled(x.type, -math.log(2)), safe)
    series = _polynomial(builder, r, [1 / math.factorial(i) for i in range(fraction // 5 + 3)])
    exponent = builder.add(builder.fptosi(n, integers), _filled(integers, bias))
    power = builder.bitcast(builder.shl(exponent, _filled(integers, fraction)), x.type)
    tiny = builder.fcmp_ordered("<", x, floor)
    return builder.select(tiny, x.type(None), builder.fmul(series, power))


def _split(builder: Any, x: Any) -> tuple[Any, Any]:
    """m between sqrt(1/2) and sqrt(2), and the whole n for which x = m 2**n, for x > 0."""
    integers, fraction, _ = _float_format(x)
    bits, shift = builder.bitcast(x, integers), _filled(integers, fraction)
    root_half = builder.bitcast(_filled(x.type, math.sqrt(0.5)), integers)
    n = builder.ashr(builder.sub(bits, root_half), shift)
    m = builder.bitcast(builder.sub(bits, builder.shl(n, shift)), x.type)
    return m, builder.sitofp(n, x.type)


def _log(builder: Any, x: Any) -> Any:
    """log(x) = n log 2 + 2 artanh((m - 1) / (m + 1)), for x > 0."""
    (m, n), n_terms = _split(builder, x), _float_format(x)[1] // 5
    s = builder.fdiv(builder.fsub(m, _filled(x.type, 1)), builder.fadd(m, _filled(x.type, 1)))
    odd = _polynomial(builder, builder.fmul(s, s), [2 / (2 * i + 1) for i in range(n_terms)])
    return _llvm(builder, "fmuladd", x.type, s, odd, builder.fmul(n, _filled(x.type, math.log(2))))


def _comparison(symbol: str) -> Callable[..., Any]:
    """1 where the comparison holds, and 0 where it does not or either side is NaN."""
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(symbol, a, b), a.type)


for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _elementwise(_function, 2, getattr(ir.IRBuilder, _emit))
_elementwise(operator.eq, 2, _comparison("=="))
_elementwise(operator.ne, 2, _comparison("!="))
_elementwise(abs, 1, lambda builder, x: _llvm(builder, "fabs", x.type, x))
_elementwise(math.sqrt, 1, lambda builder, x: _llvm(builder, "sqrt", x.type, x))
_elementwise(math.exp, 1, _exp)
_elementwise(math.log, 1, _log)


def smaller(a: Any, b: Any) -> Any:
    """The smaller of two values in each lane. Only compiled code can call it."""


def mantissa(x: Any) -> Any:
    """The m near 1 in x = m 2**n, for x > 0. Only compiled code can call it."""


def exponent(x: Any) -> Any:
    """The n that goes with ``mantissa``. Only compiled code can call it."""


_elementwise(
    smaller, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
)
_elementwise(mantissa, 1, lambda builder, x: _split(builder, x)[0])
_elementwise(exponent, 1, lambda builder, x: _split(builder, x)[1])


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """The polynomial with this tuple of coefficients, the constant first."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _polynomial(builder, args[0], cgutils.unpack_tuple(builder, args[1]))

    return x(x, coefficients), emit


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """A pointer to the lanes that start at ``array[index]``, checked if bounds checks are on."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, args[0])
    if hasattr(index_kind, "types"):  # a tuple
        pairs = list(zip(cgutils.unpack_tuple(builder, args[1]), index_kind, strict=True))
    else:
        pairs = [(args[1], index_kind)]
    index = [context.cast(builder, *pair, types.intp) for pair in pairs]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(WIDTH - 1))]
        cgutils.get_item_pointer(context, builder, kind, array, last, boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(pointer, context.get_value_type(Vector(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes that start at ``array[index]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (Vector(array.dtype)(array, index), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Overwrite the lanes that start at ``array[index]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return (types.void(array, index, Vector(array.dtype)), emit) if array.layout == "C" else None


@intrinsic
def broadcast(_: Any, like: Any, value: Any) -> Any:
    """``value`` in every lane, with the dtype of the array ``like``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[1], signature.args[1], signature.return_type)

    return Vector(like.dtype)(like, value), emit


@intrinsic
def only(_: Any, like: Any, lane: Any) -> Any:
    """1 in ``lane`` and 0 elsewhere, or all 0 if there is no such lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = _broadcast(builder, builder.trunc(args[1], _INT))
        same = builder.icmp_signed("==", chosen, chosen.type([_INT(i) for i in range(WIDTH)]))
        return builder.uitofp(same, context.get_value_type(signature.return_type))

    return Vector(like.dtype)(like, types.int64), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        return _llvm(builder, "vector.reduce.fadd", element, element(0), *args, flags=_ANY_ORDER)

    return lanes.dtype(lanes), emit


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _llvm(builder, "vector.reduce.fmax", args[0].type.element, *args, flags=_ANY_ORDER)

    return lanes.dtype(lanes), emit
