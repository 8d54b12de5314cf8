"""Vectors of `LANES` doubles for kernels, which LLVM maps to the machine's own registers.

Inside a kernel, vectors take `+ - * /` with each other and with numbers, and `<`, `>` and `==`
give a mask for `where`. Nothing here checks bounds: arrays are C-contiguous and padded to whole
vectors.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_FUSE = ("contract",)


def padded(length: int, multiple: int = LANES) -> int:
    """The least multiple that holds `length`."""
    return -(-length // multiple) * multiple


class _Register(types.Type):
    def __init__(self, name: str, lanes: ir.VectorType) -> None:
        super().__init__(name)
        self.lanes = lanes


@register_model(_Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, register: _Register) -> None:
        super().__init__(manager, register, register.lanes)


_VECTOR = _Register("vector", _DOUBLES)
_MASK = _Register("mask", ir.VectorType(ir.IntType(1), LANES))


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_DOUBLES, None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _llvm(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, arguments, **flags)


def _lanewise(name: Any, result: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Teach numba `name` on vectors; numbers among the arguments are copied to every lane."""

    def typer(a: Any, b: Any = None, c: Any = None) -> Any:
        kinds = (a, b, c)[:arity]
        # Operators on plain numbers stay numba's own.
        ours = name.__module__ == __name__ or _VECTOR in kinds
        numeric = all(isinstance(kind, _Register | types.Number) for kind in kinds)
        return result if ours and numeric else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, _Register)
            else _splat(builder, context.cast(builder, value, kind, types.float64))
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    # numba matches a call's arguments against the typer's own signature.
    typers = lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)
    type_callable(name)(lambda context: typers[arity - 1])
    if name.__module__ == __name__:
        lower_builtin(name, types.VarArg(types.Any))(lower)
        return
    for kinds in ((_Register, _Register), (_Register, types.Number), (types.Number, _Register)):
        lower_builtin(name, *kinds)(lower)


def _in_kernels() -> Callable[..., Any]:
    """A name that only kernels can call."""

    def name(*arguments: Any) -> Any:
        raise TypeError("Vector operations run only inside a kernel.")

    return name


def _function(result: Any, arity: int, emit: Callable[..., Any]) -> Callable[..., Any]:
    name = _in_kernels()
    _lanewise(name, result, arity, emit)
    return name


def _access(result: Any, emit: Callable[..., Any], down: bool = False) -> Callable[..., Any]:
    """Define `name(array, index[, vector])`, where `emit` gets the address of `array[index]`.

    If it works `down` the first axis, `emit` gets the address of each lane.
    """
    name = _in_kernels()
    type_callable(name)(lambda context: lambda array, index, value=None: result)

    @lower_builtin(name, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, index_kind = signature.args[:2]
        if (kind.dtype, kind.layout) != (types.float64, "C"):
            raise TypeError(f"Vectors need a C-contiguous float64 array, not {kind}.")
        if isinstance(index_kind, types.Tuple | types.UniTuple):
            given, kinds = cgutils.unpack_tuple(builder, arguments[1]), index_kind.types
        else:
            given, kinds = [arguments[1]], [index_kind]
        first, *rest = (
            context.cast(builder, *pair, types.intp) for pair in zip(given, kinds, strict=True)
        )
        array = context.make_array(kind)(context, builder, arguments[0])
        rows = [builder.add(first, first.type(i)) for i in range(LANES if down else 1)]
        places = [cgutils.get_item_pointer(context, builder, kind, array, [r, *rest]) for r in rows]
        value = emit(builder, *places, *arguments[2:])
        return context.get_dummy_value() if result is types.none else value

    return name


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """By Estrin's scheme, whose steps, unlike Horner's, need not wait for each other."""
    terms = [_DOUBLES(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [
            builder.fadd(low, builder.fmul(high, x, flags=_FUSE), flags=_FUSE)
            for low, high in zip(terms[::2], terms[1::2], strict=False)
        ]
        terms, x = pairs + terms[2 * len(pairs) :], builder.fmul(x, x, flags=_FUSE)
    return terms[0]


def _exp(builder: Any, x: Any) -> Any:
    """e^x = 2^n e^r with |r| ≤ ln 2 / 2, for x ≤ 0. Below −600 it is 0, to keep denormals out."""
    # Adding 1.5 × 2^52 rounds to an integer and leaves it in the low bits.
    rounder = _DOUBLES(1.5 * 2.0**52)
    scaled = builder.fmul(x, _DOUBLES(1 / math.log(2)), flags=_FUSE)
    shifted = builder.fadd(scaled, rounder, flags=_FUSE)
    n = builder.fsub(shifted, rounder, flags=_FUSE)
    r = builder.fsub(x, builder.fmul(n, _DOUBLES(math.log(2)), flags=_FUSE), flags=_FUSE)
    series = _polynomial(builder, r, [1 / math.factorial(i) for i in range(13)])
    exponent = builder.shl(builder.bitcast(shifted, _WORDS), _WORDS(52))
    value = builder.bitcast(builder.add(builder.bitcast(series, _WORDS), exponent), _DOUBLES)
    return builder.select(builder.fcmp_ordered(">", x, _DOUBLES(-600.0)), value, _DOUBLES(0.0))


def _log(builder: Any, x: Any) -> Any:
    """ln x = n ln 2 + 2 artanh((m − 1) / (m + 1)) for x = 2^n m > 0, with √½ ≤ m < √2."""
    bits = builder.bitcast(x, _WORDS)
    one, root_half = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
    biased = builder.lshr(builder.add(bits, _WORDS(one - root_half)), _WORDS(52))
    mantissa = builder.sub(builder.add(bits, _WORDS(one)), builder.shl(biased, _WORDS(52)))
    m = builder.bitcast(mantissa, _DOUBLES)
    # The bits of 2^52 + biased, which converts without a 64-bit integer instruction.
    raised = builder.bitcast(builder.or_(biased, _WORDS(0x4330000000000000)), _DOUBLES)
    n = builder.fsub(raised, _DOUBLES(2.0**52 + 1023), flags=_FUSE)
    below = builder.fsub(m, _DOUBLES(1.0), flags=_FUSE)
    s = builder.fdiv(below, builder.fadd(m, _DOUBLES(1.0), flags=_FUSE), flags=_FUSE)
    square = builder.fmul(s, s, flags=_FUSE)
    series = _polynomial(builder, square, [2 / (2 * i + 1) for i in range(10)])
    whole = builder.fmul(n, _DOUBLES(math.log(2)), flags=_FUSE)
    return builder.fadd(whole, builder.fmul(s, series, flags=_FUSE), flags=_FUSE)


def _reciprocal(builder: Any, x: Any) -> Any:
    """1 / x = r (1 + e)(1 + e²)(1 + e⁴)(1 + e⁸) for 0 < x < 1e300, with e = 1 − r x.

    Negating the bits of x gives an r with |e| < 0.051. That takes a third of a division's time.
    """
    bits = builder.sub(_WORDS(0x7FDE623822FC16E6), builder.bitcast(x, _WORDS))
    r = builder.bitcast(bits, _DOUBLES)
    e = builder.fsub(_DOUBLES(1.0), builder.fmul(r, x, flags=_FUSE), flags=_FUSE)
    for _ in range(4):
        r = builder.fadd(r, builder.fmul(r, e, flags=_FUSE), flags=_FUSE)
        e = builder.fmul(e, e, flags=_FUSE)
    return r


def _total(builder: Any, x: Any) -> Any:
    double = ir.DoubleType()
    return _llvm(builder, "vector.reduce.fadd", double, double(-0.0), x, fastmath=("reassoc",))


def _bounded(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b, flags=_FUSE), b, a)


def _gather(builder: Any, *addresses: Any) -> Any:
    vector = ir.Constant(_DOUBLES, None)
    for lane, address in enumerate(addresses):
        vector = builder.insert_element(vector, builder.load(address), ir.IntType(32)(lane))
    return vector


def _prefetch(builder: Any, address: Any) -> None:
    word = ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    # For reading, into every level of the data cache.
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)])


def _as_vectors(builder: Any, address: Any) -> Any:
    return builder.bitcast(address, _DOUBLES.as_pointer())


def _define_operators() -> None:
    def arithmetic(instruction: str) -> Callable[..., Any]:
        return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE)

    def comparison(sign: str) -> Callable[..., Any]:
        # Any flag stops numba from adding its own, which a comparison may not carry.
        return lambda builder, a, b: builder.fcmp_ordered(sign, a, b, flags=_FUSE)

    instructions = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
    for name, instruction in instructions.items():
        for spelling in (name, f"i{name}"):
            _lanewise(getattr(operator, spelling), _VECTOR, 2, arithmetic(instruction))
    for name, sign in {"lt": "<", "gt": ">", "eq": "=="}.items():
        _lanewise(getattr(operator, name), _MASK, 2, comparison(sign))


_define_operators()

#: `load(array, index)`: the vector that starts at `array[index]`.
load = _access(_VECTOR, lambda b, address: b.load(_as_vectors(b, address), align=8))
#: `load_down(array, index)`: the same along the first axis.
load_down = _access(_VECTOR, _gather, down=True)
#: `prefetch(array, index)`: start fetching that vector. The index may lie beyond the array.
prefetch = _access(types.none, _prefetch)
#: `broadcast(array, index)`: `array[index]` in every lane.
broadcast = _access(_VECTOR, lambda b, address: _splat(b, b.load(address)))
#: `store(array, index, vector)`
store = _access(types.none, lambda b, address, x: b.store(x, _as_vectors(b, address), align=8))
#: `splat(number)`: the number in every lane.
splat = _function(_VECTOR, 1, lambda b, x: x)
#: `where(mask, a, b)`
where = _function(_VECTOR, 3, lambda b, mask, x, y: b.select(mask, x, y))
#: `lesser(a, b)` and `greater(a, b)`, lane by lane. If either is NaN, they give a.
lesser = _function(_VECTOR, 2, _bounded(">"))
greater = _function(_VECTOR, 2, _bounded("<"))
#: `total(vector)`: the sum of the lanes.
total = _function(types.float64, 1, _total)
sqrt = _function(_VECTOR, 1, lambda b, x: _llvm(b, "sqrt", _DOUBLES, x))
exp = _function(_VECTOR, 1, _exp)
log = _function(_VECTOR, 1, _log)
reciprocal = _function(_VECTOR, 1, _reciprocal)
