"""Logging a record's calibrators as MLflow models, and registering one."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from calibrant.errors import CalibrantError
from calibrant.report.text import as_markdown_text
from calibrant.tracking.library import mlflow
from calibrant.tracking.packaging import save_model
from calibrant.tracking.record import Record
from calibrant.tracking.tags import FINDING_TAG

VERSIONS_TAG = "mlflow.modelVersions"


class Models:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._ids: dict[tuple[str, str], str] = {}
        """Those logged so far, by run and name, so that a retry logs none twice."""

    def log(self, run_id: str, record: Record, artifacts: Path, *, is_our_run: bool) -> list[str]:
        """Their ids. runs:/ID/NAME finds each among the `artifacts` of our run, or by its name."""
        if not record.models:
            return []
        run, ids = self._client.get_run(run_id).info, []
        for name, (calibrator, _) in record.models.items():
            known = self._ids.get((run_id, name))
            title = re.sub(r"""[/:.%"']""", "_", f"{calibrator.method}, {run.run_name}")[:250]
            model_id = known or self._create(run, title if is_our_run else name, calibrator.method)
            (folder := artifacts / name).mkdir()
            save_model(calibrator, folder, run_id, model_id)
            if not known:
                self._client.log_model_artifacts(model_id, str(folder))
                self._client.finalize_logged_model(model_id, "READY")
                self._client.log_outputs(run_id, [mlflow.entities.LoggedModelOutput(model_id, 0)])
            self._ids[run_id, name] = model_id
            ids.append(model_id)
        return ids

    def _create(self, run: Any, title: str, method: str) -> str:
        return self._client.create_logged_model(
            run.experiment_id, title, run.run_id, params={"method": method}
        ).model_id

    def links(self, run_id: str, record: Record) -> dict[str, dict[str, str]]:
        """For each metric that is of a logged model's scores, what tells MLflow so."""
        found = {
            metric: {"model_id": self._ids[run_id, name]}
            for name, model in record.models.items()
            for metric in model.metrics
        }
        if (judged := record.judged) and (model_id := self._ids.get((judged.run_id, judged.name))):
            link = {"model_id": model_id, "dataset_name": judged.data[:250]}
            link["dataset_digest"] = hashlib.sha256(judged.data.encode()).hexdigest()[:8]
            found |= dict.fromkeys(judged.metrics, link)
        return found

    def register(self, run_id: str, record: Record, model_id: str) -> str:
        """The new version's URI."""
        client, name, promotion = self._client, record.register, record.promotion
        try:
            client.create_registered_model(name)
        except mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        reason, tags = record.tags.get(FINDING_TAG, ""), dict[str, str]()
        if promotion:
            alias, replaces, reason, tags = promotion
            named = client.get_registered_model(name).aliases.get(alias)
            if (named and f"models:/{name}/{named}") != replaces:
                raise CalibrantError(
                    f"Nothing was promoted: models:/{name}@{alias} has since moved."
                )
            tags = tags | ({"calibrant.replaces": replaces} if replaces else {})
        # Given the model's URI, the registry would look for it under the global tracking URI.
        source = client.get_logged_model(model_id).artifact_location
        version = client.create_model_version(
            name, source, run_id, tags, description=as_markdown_text(reason), model_id=model_id
        ).version
        # Only a server sets this by itself. Without it, the model's page says "Not registered".
        listed = json.dumps([{"name": name, "version": version}])
        client.set_logged_model_tags(model_id, {VERSIONS_TAG: listed})
        if promotion:
            client.set_registered_model_alias(name, promotion.alias, version)
        return f"models:/{name}/{version}"
