"""Deployments of format version 1 name these two flows here."""

from calibrant.flows.analysis import FLOWS, sharpening

audit = FLOWS["audit"]
__all__ = ["audit", "sharpening"]
