"""Deployments of format version 1 name these two flows here."""

from calibrant.flows.analysis import audit, sharpening

__all__ = ["audit", "sharpening"]
