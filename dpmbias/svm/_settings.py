"""The methods and the rule for C1, C2 and λ, apart from the solver: checks need no Numba."""

from dpmbias._errors import InputError
from dpmbias._params import check_number

METHODS = ("unbias", "pooled")


def check_setting(C1: float, C2: float, lam: float) -> None:
    check_number("C1", C1, 0)
    check_number("C2", C2, 0)
    check_number("lam", lam, 0, above=True)
    if C1 + C2 == 0:
        raise InputError("C1 and C2 can't both be 0")


def costs_of(method: str, C1: float, C2: float) -> tuple[float, float]:
    """The weights of the losses under w_vw and under w_i that one of `METHODS` trains with."""
    return (C1, C2) if method == "unbias" else (C1 + C2, 0.0)
