from ._bootstrap import (
    CONFIDENCE as CONFIDENCE,
    DRAWS as DRAWS,
    Estimate as Estimate,
    Interval as Interval,
    Resampler as Resampler,
)
from ._evaluation import Evaluation as Evaluation
from ._matching import (
    FALSE as FALSE,
    HIT as HIT,
    IGNORED as IGNORED,
    METRICS as METRICS,
    MIN_OVERLAP as MIN_OVERLAP,
    ImageMatches as ImageMatches,
    match_detections as match_detections,
)
from ._overlap import iou as iou, share_inside as share_inside
from ._precision import (
    Ranking as Ranking,
    average_precision as average_precision,
    ranking_ap as ranking_ap,
)
