"""scikit-learn's parameter protocol, without the second that importing scikit-learn takes."""

import inspect
import math
import os
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any, Self

from dpmbias._errors import InputError


class Parameters:
    """For classes whose constructor only stores its arguments under their own names."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name.

        Parameters
        ----------
        deep : bool, default True
            Include those of an estimator among them, as NAME__ITS.
        """
        params = {name: getattr(self, name) for name in self._defaults()}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params |= {f"{name}__{key}": its for key, its in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments: all of these, or none if a name is wrong."""
        vars(self).update(self._with_nested(params))
        return self

    def _with_nested(self, params: dict[str, Any]) -> dict[str, Any]:
        """`params`, with each NAME__ITS set in a copy of the estimator NAME."""
        own: dict[str, Any] = {}
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, _, its = key.partition("__")
            check_choice("a setting", name, self._defaults())
            if its:
                nested.setdefault(name, {})[its] = value
            else:
                own[name] = value
        for name, values in nested.items():
            from sklearn.base import clone

            try:
                own[name] = clone(own.get(name, getattr(self, name))).set_params(**values)
            except (TypeError, ValueError) as error:
                raise InputError(f"{name} has no setting {', '.join(values)}") from error
        return own

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{name}={value!r}"
            for name, value in self.get_params(deep=False).items()
            if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def check_choice(name: str, value: object, choices: Collection[Any]) -> None:
    if getattr(value, "ndim", 0) or value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def check_keywords(function: Callable[..., Any], given: Collection[str]) -> None:
    """Refuse a keyword that is being passed on to a function which does not take it."""
    parameters = inspect.signature(function).parameters.values()
    known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    for name in given:
        check_choice("a setting", name, known)


def check_path(name: str, value: object) -> None:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a file's name, not {type(value).__name__}")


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
