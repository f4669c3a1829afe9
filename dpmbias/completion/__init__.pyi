from ._completed import completed as completed
from ._merge import merge as merge
from ._survey import Survey as Survey, Verdict as Verdict
from ._teacher import check_features as check_features
