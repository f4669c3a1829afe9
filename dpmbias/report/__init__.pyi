from ._audit import audit as audit
from ._check import check as check
from ._checks.coverage import coverage_grid as coverage_grid
from ._demo import OUTPUTS as OUTPUTS, run_demo as run_demo
from ._findings import Finding as Finding
from ._result import Audit as Audit, check_report_path as check_report_path, json_path as json_path
from ._result import check_tables_folder as check_tables_folder
from ._summary import leaks_and_rest as leaks_and_rest
from ._result import Check as Check, parse_conditions as parse_conditions
