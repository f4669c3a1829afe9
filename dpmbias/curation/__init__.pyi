from ._classes import shared_classes as shared_classes
from ._duplicates.search import find_duplicates as find_duplicates
from ._duplicates.search import repeated as repeated
from ._evaluate import evaluate_predictions as evaluate_predictions
from ._fixes import Fix as Fix, Label as Label, MODEL as MODEL
from ._fixes import check_fixes_path as check_fixes_path, write_fixes as write_fixes
from ._measure import Measurements as Measurements, measure as measure
from ._merge import Merged as Merged, merge as merge
from ._missing_labels import Found as Found, MissingLabels as MissingLabels
from ._missing_labels import (
    SAME_OBJECT as SAME_OBJECT,
    LabelIssue as LabelIssue,
    confidence as confidence,
)
from ._missing_labels import find_missing_labels as find_missing_labels, is_backed as is_backed
from ._places import Place as Place, role as role
from ._predictions import PredictionReview as PredictionReview
from ._shared_labels import Difference as Difference, LabelComparison as LabelComparison
