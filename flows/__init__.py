"""Prefect flows and deployments. `flows.launch.run` runs a configuration from Python."""

from calibrant.core.privacy import QUIET, default_environment

default_environment(QUIET)
