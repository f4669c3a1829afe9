from . import (
    adaptation as adaptation,
    classification as classification,
    completion as completion,
    curation as curation,
    data as data,
    detection as detection,
    features as features,
    metrics as metrics,
    plots as plots,
    report as report,
    studies as studies,
    svm as svm,
)
from ._errors import InputError as InputError
from ._load_model import load_model as load_model
from ._parallel import use_scheduler as use_scheduler
from ._progress import show_progress as show_progress
from ._version import __version__ as __version__
from .classification import Classifier as Classifier
from .completion import merge as merge
from .data import Dataset as Dataset, Sample as Sample, load_dataset as load_dataset
from .detection import Detector as Detector
from .features import hog as hog, hog_pyramid as hog_pyramid
from .report import audit as audit, check as check
from .studies import study as study
from .svm import UnbiasSVM as UnbiasSVM, UnbiasSVMCV as UnbiasSVMCV, Weights as Weights
