"""scikit-learn's parameter protocol, without the second that importing scikit-learn takes."""

import inspect
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, Self

from dpmbias._errors import InputError


class Parameters:
    """For classes whose constructor only stores its arguments under their own names."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments. They take effect at the next `fit`."""
        for name in params:
            check_choice("a setting", name, self._defaults())
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def check_choice(name: str, value: object, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number {_range(low, high)}, not {value!r}")


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, above: bool = False
) -> None:
    """Require a finite number in [low, high], or in (low, high] with `above`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and low <= number <= high) or (above and number == low):
        wanted = f"above {low}" if above and number <= low else _range(low, high)
        raise InputError(f"{name} must be a finite number {wanted}, not {value!r}")


def _range(low: float, high: float) -> str:
    return f"of at least {low}" if high == math.inf else f"from {low} to {high}"


def check_seed(seed: Any, name: str = "seed") -> None:
    check_integer(name, seed, 0, 2**32 - 1)
