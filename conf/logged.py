"""The configuration that an MLflow run was made with."""

import json
from collections.abc import Sequence
from typing import Any

from calibrant.analyses.gates import CHANGE
from calibrant.conf.loader import configured
from calibrant.conf.schema import JOBS, Config
from calibrant.errors import InputError
from calibrant.runtime.store import Store
from calibrant.tracking import runs
from calibrant.tracking.client import Client
from calibrant.tracking.opening import opened
from calibrant.tracking.tags import BASELINE_TAG, PARENT_TAG


def settings_in(client: Client, run: Any) -> dict[str, Any]:
    if (text := runs.artifact(client, run, "config.json")) is not None:
        return json.loads(text)
    advice = "It may not have finished, or have been logged from Python."
    if parent := run.data.tags.get(PARENT_TAG):
        advice = f"It is a part of run {parent[: runs.SHORT]}: name that one."
    raise InputError(f"{runs.describe(run)} holds no configuration. {advice}")


def config_of(name: str, overrides: Sequence[str] = ()) -> Config:
    """What repeats the run, and would replace nothing that is deployed.

    It is compared with that run, or if it has gates on a change, with the same baseline.
    """
    with opened(Store()) as client:
        run = runs.find(client, name)
        settings = settings_in(client, run)
    if (job := JOBS.get(settings.get("kind", ""))) and not job.ANALYSIS.repeatable:
        raise InputError(
            f"{runs.describe(run)} is not repeated, since it could deploy a calibrator of rows "
            "long past. Run its command again, for the present rows."
        )
    if PARENT_TAG in run.data.tags:  # one network of a study
        own = run.data.params
        settings |= {"variants": [own["variant"]], "seeds": [int(own["seed"])], "fail_if": []}
        settings["baseline"] = None
    else:
        has_gates = any(gate.strip().startswith(CHANGE) for gate in settings.get("fail_if", []))
        settings["baseline"] = run.data.tags.get(BASELINE_TAG) if has_gates else run.info.run_id
    settings = {key: value for key, value in settings.items() if key not in ("out", "register")}
    return configured(settings, overrides, runs.describe(run))
