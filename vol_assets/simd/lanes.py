"""`Lanes`, a numba type that holds one SIMD register and obeys the arithmetic operators.

numba's own vectoriser gives up on any loop that calls exp, log or sin, and those loops are all of
the pricer's and the network's work. LLVM lowers these vectors to whatever the processor has.
Scalars and real lanes widen to match the other operand. Loads and stores check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

DOUBLES = 8  # lanes of float64 and of complex128
SINGLES = 16 if "+avx512f" in codegen.get_host_cpu_features() else 8  # of float32
_FUSE = ("contract",)


class Lanes(types.Type):
    """A vector of float32, float64 or complex128. Comparisons give a mask of the same length."""

    def __init__(self, dtype: Any, is_mask: bool = False) -> None:
        self.dtype, self.is_mask = dtype, is_mask
        self.count = SINGLES if dtype == types.float32 else DOUBLES
        super().__init__(f"Lanes({dtype}{', mask' if is_mask else ''})")


REAL, COMPLEX = Lanes(types.float64), Lanes(types.complex128)


def _vector_type(kind: Lanes) -> Any:
    element = ir.FloatType() if kind.dtype == types.float32 else ir.DoubleType()
    return ir.VectorType(ir.IntType(1) if kind.is_mask else element, kind.count)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        vector = _vector_type(kind)
        super().__init__(manager, kind, ir.ArrayType(vector, 2) if kind == COMPLEX else vector)


def _common(*kinds: Any) -> Lanes | None:
    """The type that an operation on these operands works in."""
    lanes = {kind for kind in kinds if isinstance(kind, Lanes)}
    if not all(isinstance(kind, Lanes | types.Float | types.Integer) for kind in kinds):
        return None
    if lanes == {REAL, COMPLEX}:
        return COMPLEX
    return lanes.pop() if len(lanes) == 1 else None


def _parts(context: Any, builder: Any, value: Any, kind: Any, target: Lanes) -> list[Any]:
    """An operand as [real] or [real, imaginary] vectors."""
    if kind == COMPLEX:
        return [builder.extract_value(value, 0), builder.extract_value(value, 1)]
    if isinstance(kind, Lanes):
        return [value]
    scalar = context.cast(builder, value, kind, REAL.dtype if target == COMPLEX else target.dtype)
    index = ir.IntType(32)
    first = builder.insert_element(_vector_type(target)(ir.Undefined), scalar, index(0))
    return [builder.shuffle_vector(first, first, ir.VectorType(index, target.count)(None))]


def _join(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.pack_array(builder, parts)


def _add(builder: Any, x: list[Any], y: list[Any]) -> list[Any]:
    sums = [builder.fadd(a, b, flags=_FUSE) for a, b in zip(x, y, strict=False)]
    return sums + x[len(sums) :] + y[len(sums) :]


def _subtract(builder: Any, x: list[Any], y: list[Any]) -> list[Any]:
    return _add(builder, x, [builder.fneg(part, flags=_FUSE) for part in y])


def _multiply(builder: Any, x: list[Any], y: list[Any]) -> list[Any]:
    products = [builder.fmul(a, b, flags=_FUSE) for a in x for b in y]
    if len(products) < 4:
        return products
    rr, ri, im_r, ii = products
    return [builder.fsub(rr, ii, flags=_FUSE), builder.fadd(ri, im_r, flags=_FUSE)]


def _divide(builder: Any, x: list[Any], y: list[Any]) -> list[Any]:
    if len(y) == 1:
        return [builder.fdiv(part, y[0]) for part in x]
    conjugate = [y[0], builder.fneg(y[1])]
    inverse_norm = builder.fdiv(y[0].type(1.0), _multiply(builder, y, conjugate)[0])
    return _multiply(builder, x, _multiply(builder, conjugate, [inverse_norm]))


def _comparison(symbol: str) -> Callable[..., list[Any]]:
    return lambda builder, x, y: [builder.fcmp_ordered(symbol, x[0], y[0])]


def _register(op: Any, emit: Callable[..., list[Any]], gives_mask: bool = False) -> None:
    @type_callable(op)
    def infer(context: Any) -> Any:
        def typer(x: Any, y: Any) -> Any:
            kind = _common(x, y)
            return Lanes(kind.dtype, is_mask=True) if kind and gives_mask else kind

        return typer

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target: Any = _common(*signature.args)
        x = _parts(context, builder, args[0], signature.args[0], target)
        y = _parts(context, builder, args[1], signature.args[1], target)
        return _join(builder, emit(builder, x, y))

    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(op, *operands)(lower)


for _name, _emit in {"add": _add, "sub": _subtract, "mul": _multiply, "truediv": _divide}.items():
    _register(getattr(operator, _name), _emit)
    _register(getattr(operator, f"i{_name}"), _emit)
_register(operator.lt, _comparison("<"), gives_mask=True)
_register(operator.gt, _comparison(">"), gives_mask=True)


@type_callable(operator.neg)
def _infer_negative(context: Any) -> Any:
    return lambda x: x if isinstance(x, Lanes) else None


@lower_builtin(operator.neg, Lanes)
def _negative(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    parts = _parts(context, builder, args[0], signature.args[0], signature.args[0])
    return _join(builder, [builder.fneg(part, flags=_FUSE) for part in parts])


def _call(builder: Any, name: str, result: Any, *args: Any, flags: Any = ()) -> Any:
    """Call LLVM's intrinsic `name`, specialised to the vector type of the last argument."""
    vector = args[-1].type
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, prototype, full_name)
    return builder.call(function, args, fastmath=flags)


def _unary(name: str, emit: Callable[..., Any], result: Callable[[Lanes], Any] | None) -> Any:
    def typer(context: Any, x: Any) -> Any:
        signature = (result(x) if result else x)(x)
        return signature, lambda context, builder, signature, args: emit(builder, args[0])

    typer.__name__ = name
    return intrinsic(typer)


def _elementwise(name: str) -> Any:
    return _unary(name, lambda builder, x: _call(builder, name, x.type, x), None)


def _float_layout(vector: Any) -> tuple[Any, int, int]:
    """The integer vector of the same size, the mantissa's bits and the exponent's bias."""
    bits, mantissa, bias = (32, 23, 127) if vector.element == ir.FloatType() else (64, 52, 1023)
    return ir.VectorType(ir.IntType(bits), vector.count), mantissa, bias


def _power_of_two(builder: Any, n: Any) -> Any:
    integers, mantissa, bias = _float_layout(n.type)
    # Adding 2^mantissa leaves the biased exponent in the lowest bits.
    low_bits = builder.bitcast(builder.fadd(n, n.type(float(2**mantissa + bias))), integers)
    return builder.bitcast(builder.shl(low_bits, integers(mantissa)), n.type)


def _exponent(builder: Any, x: Any) -> Any:
    integers, mantissa, bias = _float_layout(x.type)
    biased = builder.lshr(builder.bitcast(x, integers), integers(mantissa))
    return builder.sitofp(builder.sub(biased, integers(bias)), x.type)


def _sum(builder: Any, x: Any) -> Any:
    zero = x.type.element(-0.0)
    return _call(builder, "vector.reduce.fadd", zero.type, zero, x, flags=("reassoc",))


def _count(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(mask.type.count))
    return builder.zext(builder.ctpop(bits), ir.IntType(64))


sqrt, absolute, rounded = _elementwise("sqrt"), _elementwise("fabs"), _elementwise("rint")
power_of_two = _unary("power_of_two", _power_of_two, None)  # of whole numbers, in normal range
exponent = _unary("exponent", _exponent, None)  # floor(log2(x)) of positive normal numbers
total = _unary("total", _sum, lambda x: x.dtype)
count = _unary("count", _count, lambda x: types.int64)  # of a mask's true lanes
real = _unary("real", lambda builder, z: builder.extract_value(z, 0), lambda z: REAL)
imag = _unary("imag", lambda builder, z: builder.extract_value(z, 1), lambda z: REAL)


_typed: Any = intrinsic  # mypy would count numba's typing context among a caller's arguments


@_typed
def to_complex(context: Any, re: Any, im: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = zip(args, signature.args, strict=True)
        return _join(builder, [_parts(context, builder, *pair, REAL)[0] for pair in operands])

    return COMPLEX(re, im), lower


@_typed
def where(context: Any, mask: Any, x: Any, y: Any) -> Any:
    target = _common(x, y) or Lanes(mask.dtype)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        yes = _parts(context, builder, args[1], signature.args[1], target)
        no = _parts(context, builder, args[2], signature.args[2], target)
        return _join(builder, [builder.select(args[0], *p) for p in zip(yes, no, strict=True)])

    return target(mask, x, y), lower


@_typed
def splat(context: Any, value: Any) -> Any:
    """A float32 or float64 in every lane."""
    kind = Lanes(value)
    return kind(value), lambda context, builder, _, args: _parts(
        context, builder, args[0], value, kind
    )[0]


@_typed
def lane(context: Any, x: Any, index: Any) -> Any:
    return x.dtype(x, types.intp), lambda context, builder, _, args: builder.extract_element(*args)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, args[0])
    is_tuple = isinstance(index_kind, types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, args[1]) if is_tuple else [args[1]]
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(pointer, _vector_type(Lanes(kind.dtype)).as_pointer())


def _index_type(array: Any) -> Any:
    if array.layout != "C":
        raise TypeError("lanes need a C-contiguous array")
    return types.intp if array.ndim == 1 else types.UniTuple(types.intp, array.ndim)


@_typed
def load(context: Any, array: Any, index: Any) -> Any:
    """The lanes that start at `array[index]`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return Lanes(array.dtype)(array, _index_type(array)), lower


@_typed
def store(context: Any, array: Any, index: Any, x: Any) -> Any:
    """Write the lanes from `array[index]` on."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    return types.none(array, _index_type(array), Lanes(array.dtype)), lower


@_typed
def polynomial(context: Any, x: Any, coefficients: Any) -> Any:
    """Σ coefficients[j]·x^j for a tuple of floats, as two Horner chains that run side by side."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        point = _parts(context, builder, args[0], x, x)
        square = _multiply(builder, point, point)
        terms = [
            _parts(context, builder, value, types.float64, x)
            for value in cgutils.unpack_tuple(builder, args[1])
        ]

        def horner(chain: list[Any]) -> list[Any]:
            if len(chain) == 1:
                return chain[0]
            return _add(builder, _multiply(builder, horner(chain[1:]), square), chain[0])

        odd = _multiply(builder, horner(terms[1::2]), point)
        return _join(builder, _add(builder, odd, horner(terms[::2])))

    return x(x, coefficients), lower
