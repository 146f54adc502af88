"""What a run, a finding and a report are. Every other package builds on these."""

from gpuxfer.model.cases import Case, Curve, Result, case_named, in_order
from gpuxfer.model.config import Config, Tolerance
from gpuxfer.model.errors import GpuxferError, naming
from gpuxfer.model.evidence import Evidence, Failure, Gpu, Machine, PcieLink
from gpuxfer.model.expectation import Expectation
from gpuxfer.model.finding import Change, Finding, Kind, Part, Verdict
from gpuxfer.model.hardware import Hardware
from gpuxfer.model.report import (
    Asked,
    Difference,
    FleetReport,
    HealthReport,
    Node,
    PathSpeed,
    PeerRoute,
    Report,
    RunReport,
)
from gpuxfer.model.run import Process, Run, of_one_machine, pooled
from gpuxfer.model.table import Floats, Table, stacked
