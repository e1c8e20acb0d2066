"""Deployments of format version 1 name these two flows here."""

from calibrant.flows import analysis
from calibrant.flows.analysis import sharpening

audit = analysis.flow_of("audit")
__all__ = ["audit", "sharpening"]
