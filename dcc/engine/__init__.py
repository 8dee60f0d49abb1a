"""Takes a table through the steps of a ruleset. `run.py` shows the whole job.

Other packages import only the names listed here.
"""

from dcc.engine.apply import OutputFile, Written, write_data
from dcc.engine.audit_log import Page
from dcc.engine.bind import BoundStep, IdVar, Job, id_names, run_time
from dcc.engine.dataset import Dataset, count_missing, open_dataset
from dcc.engine.detect import Detection, Detector
from dcc.engine.fit import start_fit, summarise
from dcc.engine.ids import id_faults
from dcc.engine.infer import inferring
from dcc.engine.plan import Outcome
from dcc.engine.results import Findings, Plan
from dcc.engine.run import clean, detect_only, plan_findings, prepare
from dcc.engine.to_arrow import column_kinds

__all__ = [
    "BoundStep",
    "Dataset",
    "Detection",
    "Detector",
    "Findings",
    "IdVar",
    "Job",
    "Outcome",
    "OutputFile",
    "Page",
    "Plan",
    "Written",
    "clean",
    "column_kinds",
    "count_missing",
    "detect_only",
    "id_faults",
    "id_names",
    "inferring",
    "open_dataset",
    "plan_findings",
    "prepare",
    "run_time",
    "start_fit",
    "summarise",
    "write_data",
]
