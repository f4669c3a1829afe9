from ._bootstrap import (
    CONFIDENCE as CONFIDENCE,
    DRAWS as DRAWS,
    Estimate as Estimate,
    Interval as Interval,
    Resampler as Resampler,
)
from ._matching import (
    FALSE as FALSE,
    HIT as HIT,
    IGNORED as IGNORED,
    METRICS as METRICS,
    MIN_OVERLAP as MIN_OVERLAP,
    ImageMatches as ImageMatches,
    iou as iou,
    match_detections as match_detections,
    share_inside as share_inside,
)
from ._precision import (
    Evaluation as Evaluation,
    Ranking as Ranking,
    average_precision as average_precision,
    ranking_ap as ranking_ap,
)
