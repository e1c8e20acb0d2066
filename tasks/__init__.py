"""Thin Prefect tasks. None uses Prefect's cache, which is pickled and goes stale."""

from calibrant.core.privacy import QUIET, default_environment

default_environment(QUIET)
