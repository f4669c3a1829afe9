from ._audit import audit as audit
from ._findings import Finding as Finding
from ._result import Audit as Audit
