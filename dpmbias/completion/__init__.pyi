from ._merge import merge as merge
from ._proposals import Proposals as Proposals
from ._survey import Key as Key, has_objects_to_label as has_objects_to_label
from ._survey import Survey as Survey, Verdict as Verdict
from ._teacher import NetworkError as NetworkError, check_features as check_features
