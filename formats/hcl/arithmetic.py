"""Arithmetic as Nomad does it: in binary, with 512 bits, so that 1 / 3 * 3 is 1.

A fraction is kept as the shortest decimal that stands for its binary value, as Nomad prints it.
"""

import operator
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

from .values import Number, to_number

BITS = 512

_DIGITS = (153, 154, 155, 156)  # The first finds any shorter form too, and the last always fits.


def calculate(sign: str, left: Number, right: Number) -> Number:
    """Raises ArithmeticError or ValueError."""
    if isinstance(left, int) and isinstance(right, int) and sign in "+-*":
        return to_number(_OPERATIONS[sign](left, right).numerator)
    result = _rounded(Fraction(_OPERATIONS[sign](binary(left), binary(right))))
    for digits in _DIGITS:
        context = Context(prec=digits)
        decimal = context.divide(result.numerator, result.denominator).normalize(context)
        if binary(decimal) == result:
            break
    return to_number(decimal)


def negated(number: Number) -> Number:
    return number.copy_negate() if isinstance(number, Decimal) else -number


def binary(number: Number) -> Fraction:
    """The value that Nomad holds for it."""
    return _rounded(Fraction(number))


def _rounded(exact: Fraction) -> Fraction:
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent += abs(exact) >= Fraction(2) ** exponent
    unit = Fraction(2) ** (exponent - BITS)
    return round(exact / unit) * unit


def _remainder(left: Fraction | int, right: Fraction | int) -> Fraction | int:
    if not right:
        return left
    return left - _rounded(Fraction(right * int(_rounded(Fraction(left, right)))))


_OPERATIONS: dict[str, Callable[[Fraction | int, Fraction | int], Fraction | int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": Fraction,
    "%": _remainder,
}
