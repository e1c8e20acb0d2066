"""Prefect flows and deployments. `flows.launch.run` runs a configuration from Python."""

from calibrant.core.privacy import keep_local

keep_local()
