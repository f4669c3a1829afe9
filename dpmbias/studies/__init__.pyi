from ._kinds.adaptation import compare_adaptation as compare_adaptation
from ._results import StudyResult as StudyResult
from ._results import Table as Table
from ._study import study as study
