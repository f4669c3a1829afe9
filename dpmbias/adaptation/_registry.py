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
    fixed: dict[str, str]
    summary: str


METHODS = {
    BASELINE: Method("baselines:NoAdaptation", {}, "no adaptation, linear SVM"),
    "1nn": Method(
        "baselines:NoAdaptation", {"classifier": "1nn"}, "no adaptation, nearest neighbour"
    ),
    "gfk": Method("subspace:GeodesicFlow", {}, "geodesic flow kernel"),
    "gfk-1nn": Method(
        "subspace:GeodesicFlow", {"classifier": "1nn"}, "the same, with nearest neighbour"
    ),
    "sa": Method("subspace:SubspaceAlignment", {}, "subspace alignment"),
    "sa-1nn": Method(
        "subspace:SubspaceAlignment", {"classifier": "1nn"}, "the same, with nearest neighbour"
    ),
    "landmarks": Method("landmarks:Landmarks", {}, "landmarks, with Tommasi et al.'s settings"),
    "landmarks-gong": Method(
        "landmarks:Landmarks", {"settings": "gong"}, "landmarks, with Gong's settings"
    ),
    "dam": Method("dam:AdaptationMachine", {}, "domain adaptation machine"),
    "self-labelling": Method(
        "self_labelling:SelfLabelling", {}, "retrain on the surest target images"
    ),
    "reshape": Method("reshape:Reshape", {}, "one SVM per discovered domain"),
    "reshape-sa": Method(
        "reshape:ReshapeAlignment", {}, "subspace alignment from each such domain"
    ),
    "reshape-dam": Method(
        "reshape:ReshapeMachine", {}, "the machine, with those domains as sources"
    ),
    "reshape-unbias": Method("reshape:ReshapeUnbias", {}, "Unbias, with those domains as datasets"),
    "unbias": Method("baselines:Unbias", {}, "Unbias, from two or more sources"),
}


def make_method(name: str, **settings: Any) -> "Adapter":
    """The named method. Settings that are None keep their defaults."""
    check_choice("method", name, METHODS)
    class_name, fixed, _ = METHODS[name]
    method = resolve_name(f"dpmbias.adaptation._methods.{class_name}")(**fixed)
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given:
        if key not in method.get_params() or (key == "C" and fixed.get("classifier") == "1nn"):
            raise InputError(f"the method {name} has no setting {key}")
    return method.set_params(**given)
