"""The methods by the names that the command line and the study use."""

from typing import TYPE_CHECKING, Any, NamedTuple

from dpmbias import adaptation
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
    BASELINE: Method("NoAdaptation", {}, "no adaptation, linear SVM"),
    "1nn": Method("NoAdaptation", {"classifier": "1nn"}, "no adaptation, nearest neighbour"),
    "gfk": Method("GeodesicFlow", {}, "geodesic flow kernel"),
    "gfk-1nn": Method("GeodesicFlow", {"classifier": "1nn"}, "the same, with nearest neighbour"),
    "sa": Method("SubspaceAlignment", {}, "subspace alignment"),
    "sa-1nn": Method(
        "SubspaceAlignment", {"classifier": "1nn"}, "the same, with nearest neighbour"
    ),
    "landmarks": Method("Landmarks", {}, "landmarks, with Tommasi et al.'s settings"),
    "landmarks-gong": Method("Landmarks", {"settings": "gong"}, "landmarks, with Gong's settings"),
    "dam": Method("AdaptationMachine", {}, "domain adaptation machine"),
    "self-labelling": Method("SelfLabelling", {}, "retrain on the surest target images"),
    "reshape": Method("Reshape", {}, "one SVM per discovered domain"),
    "reshape-sa": Method("ReshapeAlignment", {}, "subspace alignment from each such domain"),
    "reshape-dam": Method("ReshapeMachine", {}, "the machine, with those domains as sources"),
    "reshape-unbias": Method("ReshapeUnbias", {}, "Unbias, with those domains as datasets"),
    "unbias": Method("Unbias", {}, "Unbias, from two or more sources"),
}


def make_method(name: str, **settings: Any) -> "Adapter":
    """The named method. Settings that are None keep their defaults."""
    check_choice("method", name, METHODS)
    class_name, fixed, _ = METHODS[name]
    method = getattr(adaptation, class_name)(**fixed)
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given:
        if key not in method.get_params() or (key == "C" and fixed.get("classifier") == "1nn"):
            raise InputError(f"the method {name} has no setting {key}")
    return method.set_params(**given)
