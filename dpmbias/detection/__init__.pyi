from ._detector import Detector as Detector
from ._inference import Detections as Detections
from ._inference import Explanation as Explanation
