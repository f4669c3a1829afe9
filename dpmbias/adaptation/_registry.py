"""The methods by the names that the command line and the study use."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from dpmbias._errors import InputError
from dpmbias._params import check_choice

if TYPE_CHECKING:
    from dpmbias.adaptation._base import Adapter

BASELINE = "svm"
NORMALIZATIONS = ("auto", "histogram", "standardize", "none")


class Method(NamedTuple):
    class_name: str  # By name, so that listing the methods for --help does not import sklearn.
    summary: str
    fixed: dict[str, str] | None = None


_NEAREST = {"classifier": "1nn"}
METHODS = {
    BASELINE: Method("NoAdaptation", "no adaptation, linear SVM"),
    "1nn": Method("NoAdaptation", "no adaptation, nearest neighbour", _NEAREST),
    "gfk": Method("GeodesicFlow", "geodesic flow kernel"),
    "gfk-1nn": Method("GeodesicFlow", "the same, with nearest neighbour", _NEAREST),
    "sa": Method("SubspaceAlignment", "subspace alignment"),
    "sa-1nn": Method("SubspaceAlignment", "the same, with nearest neighbour", _NEAREST),
    "landmarks": Method("Landmarks", "landmarks, with Tommasi et al.'s settings"),
    "landmarks-gong": Method("Landmarks", "landmarks, with Gong's settings", {"settings": "gong"}),
    "dam": Method("AdaptationMachine", "domain adaptation machine"),
    "self-labelling": Method("SelfLabelling", "retrain on the surest target images"),
    "reshape": Method("Reshape", "one SVM per discovered domain"),
    "reshape-sa": Method("ReshapeAlignment", "subspace alignment from each such domain"),
    "reshape-dam": Method("ReshapeMachine", "the machine, with those domains as sources"),
    "reshape-unbias": Method("ReshapeUnbias", "Unbias, with those domains as datasets"),
    "unbias": Method("Unbias", "Unbias, from two or more sources"),
}


def make_method(name: str, **settings: Any) -> "Adapter":
    """The named method. Settings that are None keep their defaults."""
    check_choice("method", name, METHODS)
    class_name, _, fixed = METHODS[name]
    method = resolve_name(f"dpmbias.adaptation:{class_name}")(**fixed or {})
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given:
        if key not in method.get_params() or (key == "C" and fixed == _NEAREST):
            raise InputError(f"the method {name} has no setting {key}")
    return method.set_params(**given)
