from ._annotations import Annotations as Annotations, object_column as object_column
from ._detections import Detection as Detection, Detections as Detections
from ._classes import (
    ClassSpec as ClassSpec,
    find_class as find_class,
    normalize_label as normalize_label,
    parse_classes as parse_classes,
)
from ._dataset import Dataset as Dataset, NO_LABEL as NO_LABEL
from ._dataset import first_classes as first_classes
from ._dataset import images_per_label as images_per_label
from ._feature_files import FeatureFile as FeatureFile, FeatureRow as FeatureRow
from ._feature_files import SUFFIXES as SUFFIXES, feature_datasets as feature_datasets
from ._feature_files import holds_features as holds_features, is_feature_file as is_feature_file
from ._feature_files import array_dataset as array_dataset, read_feature_file as read_feature_file
from ._filenames import unused_name as unused_name
from ._filenames import is_image as is_image
from ._formats import FORMATS as FORMATS
from ._images.decode import find_images as find_images, read_image as read_image
from ._parsers import number as number, read_text as read_text
from ._predictions.files import holds_results as holds_results
from ._predictions.load import Predictions as Predictions, load_predictions as load_predictions
from ._predictions.load import predictions_by_dataset as predictions_by_dataset
from ._reading.fit_boxes import EXIF_SETTINGS as EXIF_SETTINGS
from ._reading.load import load_dataset as load_dataset, read_dataset as read_dataset
from ._reading.load import dataset_name as dataset_name
from ._reading.given_splits import with_splits as with_splits
from ._reading.toml import read_config as read_config
from ._repairs import printable as printable
from ._sample import Sample as Sample
from ._sample import image_ids as image_ids
from ._selection import parse_spec as parse_spec
from ._synthetic import CLASS as CLASS, PLANTED as PLANTED, write_synthetic as write_synthetic
from ._validation import Datasets as Datasets, as_datasets as as_datasets
from ._validation import check_classes as check_classes, check_known as check_known
from ._validation import as_background as as_background
from ._validation import choose_task as choose_task, note_coverage as note_coverage
from ._writing.dataset import write_dataset as write_dataset
from ._writing.dataset import check_outside as check_outside
from ._writing.predictions import find_coco_ids as find_coco_ids, result_ids as result_ids
from ._writing.predictions import write_coco_results as write_coco_results
from ._writing.predictions import voc_result_paths as voc_result_paths
from ._writing.predictions import write_voc_results as write_voc_results
from ._matfile import read_mat as read_mat
from ._geometry import AREA as AREA, ID as ID, KEYPOINTS as KEYPOINTS, OUTLINES as OUTLINES
from ._geometry import transform_boxes as transform_boxes
from ._load_report import LoadReport as LoadReport
from ._sample import with_shared_columns as with_shared_columns
from ._sample_pixels import ResizedSample as ResizedSample, file_digest as file_digest
from ._sample_pixels import original as original
from ._sample_pixels import pixel_digest as pixel_digest, read_into as read_into
from ._sample_pixels import content_digest as content_digest, read_preview as read_preview
from ._splits import TESTING_SPLITS as TESTING_SPLITS, split_role as split_role
from ._summary import summarise as summarise
from ._writing.dataset import WRITERS as WRITERS, write_files as write_files
from ._writing.items import Category as Category
from ._dataset import declared_classes as declared_classes
from ._filenames import safe_file_name as safe_file_name
from ._geometry import ATTRIBUTES as ATTRIBUTES, columns_of as columns_of, rows_of as rows_of
from ._geometry import A_MODEL as A_MODEL, LABELLED_BY as LABELLED_BY
from ._geometry import transform_objects as transform_objects
from ._keypoints import mirror_order as mirror_order
from ._parsers import read_head as read_head
from ._writing.dataset import Written as Written
from ._synthetic import STREET as STREET, street_dataset as street_dataset
from ._synthetic import write_drawn as write_drawn
