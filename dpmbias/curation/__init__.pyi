from ._classes import labelled_boxes as labelled_boxes, shared_classes as shared_classes
from ._duplicates.graph import repeated as repeated
from ._duplicates.search import find_duplicates as find_duplicates
from ._evaluate import evaluate_predictions as evaluate_predictions
from ._fixes import Fix as Fix, Label as Label
from ._fixes import ACCEPTED as ACCEPTED, MODEL as MODEL, REJECTED as REJECTED
from ._fixes import read_fixes as read_fixes, other_datasets_error as other_datasets_error
from ._fixes import FIX_COLUMNS as FIX_COLUMNS, FIXES_FORMAT as FIXES_FORMAT
from ._fixes import NEW_COLUMNS as NEW_COLUMNS, OLD_COLUMNS as OLD_COLUMNS
from ._fixes import PROPOSED_COLUMNS as PROPOSED_COLUMNS, label_cells as label_cells
from ._fixes import FixParser as FixParser, parse_decision as parse_decision
from ._fixes import number_or_none as number_or_none
from ._fixes_file import BYTE_ORDER_MARK as BYTE_ORDER_MARK, csv_bytes as csv_bytes
from ._fixes_file import cell_text as cell_text, saved_number as saved_number, spelled as spelled
from ._fixes_file import read_fixes_file as read_fixes_file
from ._fixes import check_fixes_path as check_fixes_path, write_fixes as write_fixes
from ._measure import Measurements as Measurements, measure as measure
from ._merging.options import MergeOptions as MergeOptions
from ._merging.plan import MergePlan as MergePlan
from ._merging.unlabelled import gap_error as gap_error
from ._merging.write import Merged as Merged, write_merged as write_merged
from ._merging.write import merged_samples as merged_samples
from ._label_map import LabelMap as LabelMap
from ._coverage.convention import is_other_convention as is_other_convention
from ._coverage.convention import redrawn_boxes as redrawn_boxes
from ._coverage.coverage import Coverage as Coverage, Labelling as Labelling
from ._coverage.matching import match_labels as match_labels
from ._coverage.rule import FULL_COVERAGE as FULL_COVERAGE
from ._coverage.rule import CoverageRule as CoverageRule, prediction_rules as prediction_rules
from ._label_issues import IssueKind as IssueKind, LabelIssues as LabelIssues
from ._proposed_fixes import proposed_fixes as proposed_fixes
from ._predictions import PredictionReview as PredictionReview, model_fixes as model_fixes
from ._shared_labels import Difference as Difference, LabelComparison as LabelComparison
