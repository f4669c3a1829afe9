from ._detector import Detector as Detector, box_bias_scores as box_bias_scores
from ._detector import detect_together as detect_together, explain_all as explain_all
from ._detector import fit_together as fit_together, restore_detector as restore_detector
from ._evaluation import match_sample as match_sample
from ._inference import Detections as Detections, EVALUATION_THRESHOLD as EVALUATION_THRESHOLD
from ._inference import Explanation as Explanation
from ._settings import checked_settings as checked_settings
from ._training.images import log_unreachable as log_unreachable
