from ._prediction import Detection as Detection, Detections as Detections
from ._explanation import Explanation as Explanation
from ._detector import Detector as Detector, class_models as class_models
from ._detector import explain_all as explain_all, fit_together as fit_together
from ._detector import network_of as network_of, restore_detector as restore_detector
from ._detector import read_voc_release5 as read_voc_release5
from ._feature_maps.image import LazyImage as LazyImage, map_images as map_images
from ._for_studies import box_bias_scores as box_bias_scores, detect_together as detect_together
from ._inference import EVALUATION_THRESHOLD as EVALUATION_THRESHOLD
from ._inference import MAX_DETECTIONS as MAX_DETECTIONS
from ._settings import HOG as HOG, PATCHES as PATCHES, checked_settings as checked_settings
from ._training.images import log_unreachable as log_unreachable
