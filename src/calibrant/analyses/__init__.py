"""The analyses. Each is a folder whose `__init__` holds its options, and loads without NumPy."""

from calibrant.analyses.audit import Audit
from calibrant.analyses.base import Analysis
from calibrant.analyses.calibrate import Calibrate
from calibrant.analyses.compare import Compare
from calibrant.analyses.recalibrate import Recalibrate
from calibrant.analyses.threshold import Threshold

ANALYSES: tuple[type[Analysis], ...] = (Audit, Calibrate, Recalibrate, Threshold, Compare)
"""Each gets a command, a kind of YAML file and a flow, with gates, tracking and schedules."""

__all__ = ["ANALYSES", "Analysis"]
