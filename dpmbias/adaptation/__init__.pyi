from ._base import Adapter as Adapter, chosen_settings as chosen_settings
from ._base import scores_by_class as scores_by_class
from ._checks import require_classes as require_classes
from ._methods.baselines import NoAdaptation as NoAdaptation, Unbias as Unbias
from ._methods.dam import AdaptationMachine as AdaptationMachine
from ._methods.landmarks import Landmarks as Landmarks
from ._methods.reshape import Discovery as Discovery, Reshape as Reshape
from ._methods.reshape import ReshapeAlignment as ReshapeAlignment, ReshapeMachine as ReshapeMachine
from ._methods.reshape import ReshapeUnbias as ReshapeUnbias, discover_domains as discover_domains
from ._methods.reshape import oracle_candidates as oracle_candidates
from ._methods.self_labelling import SelfLabelling as SelfLabelling
from ._methods.subspace import GeodesicFlow as GeodesicFlow, SubspaceAlignment as SubspaceAlignment
from ._methods.subspace import disagreement_dimension as disagreement_dimension
from ._normalize import standardize as standardize
from ._registry import BASELINE as BASELINE, METHODS as METHODS, NORMALIZATIONS as NORMALIZATIONS
from ._registry import make_method as make_method
