"""Prefect flows and deployments. `flows.launch.run` runs a configuration from Python."""

import os

from calibrant.runtime.environment import QUIET_PREFECT, unset

# Prefect may report usage as it loads, and from its own threads at any later time.
os.environ.update(unset(QUIET_PREFECT))
