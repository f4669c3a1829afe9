from ._classifier import ClassScores as ClassScores, Classifier as Classifier
from ._classifier import INTERCEPT_FEATURE as INTERCEPT_FEATURE
from ._classifier import check_classifier as check_classifier, class_scores as class_scores
from ._classifier import fit_encoded as fit_encoded, restore_classifier as restore_classifier
from ._encoders import DEFAULT_FEATURES as DEFAULT_FEATURES, Encoded as Encoded
from ._encoders import encode_datasets as encode_datasets, fit_encoder as fit_encoder
from ._encoders.base import Encoder as Encoder
from ._encoders.custom import is_transformer as is_transformer
from ._encoders.sift import SiftFeatures as SiftFeatures
from ._evaluation import class_ranking as class_ranking, correct_predictions as correct_predictions
from ._labels import all_classes as all_classes, single_labels as single_labels
from ._transformers import SiftEncoder as SiftEncoder, TimmEncoder as TimmEncoder
