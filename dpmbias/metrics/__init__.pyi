from ._bootstrap import CONFIDENCE as CONFIDENCE, DRAWS as DRAWS, Estimate as Estimate
from ._bootstrap import Interval as Interval, Resampler as Resampler
from ._error_types import ERROR_TYPES as ERROR_TYPES, lost_ap as lost_ap
from ._error_types import mended_matches as mended_matches
from ._many_images import Objects as Objects, Pairs as Pairs, match_many as match_many
from ._matching import FALSE as FALSE, HIT as HIT, IGNORED as IGNORED, ImageMatches as ImageMatches
from ._matching import METRICS as METRICS, MIN_OVERLAP as MIN_OVERLAP, iou as iou
from ._matching import match_detections as match_detections, share_inside as share_inside
from ._precision import CocoPrecision as CocoPrecision, Evaluation as Evaluation, Ranking as Ranking
from ._precision import average_precision as average_precision, ranking_ap as ranking_ap
