from ._comparison import DatasetComparison as DatasetComparison, USEFUL_AP as USEFUL_AP
from ._comparison import clear as clear, is_clear as is_clear
from ._dataset_classifier import DatasetClassification as DatasetClassification
from ._dataset_classifier import Pool as Pool, Retrieval as Retrieval
from ._dataset_classifier import crop as crop, describe as describe, name_datasets as name_datasets
from ._dataset_classifier import squared as squared
from ._domains import Adapted as Adapted, adapt as adapt
from ._engine.experiment import Experiment as Experiment
from ._engine.records import Outcome as Outcome, Trial as Trial, without as without
from ._engine.splits import Split as Split, own_split as own_split, split_dataset as split_dataset
from ._kinds.adaptation import compare_adaptation as compare_adaptation
from ._kinds.adaptation_tables import EVERY_RUN as EVERY_RUN
from ._results import StudyResult as StudyResult, Table as Table, versions as versions
from ._results import check_results_folder as check_results_folder
from ._study import study as study
