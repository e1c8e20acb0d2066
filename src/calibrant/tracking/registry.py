"""Calibrators in MLflow's model registry."""

import re
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from calibrant import calibrators
from calibrant.calibrators import Calibrator
from calibrant.errors import InputError, listing, shorten
from calibrant.tracking.client import Client
from calibrant.tracking.library import mlflow

ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # the second, for an alias


class Registered(NamedTuple):
    uri: str
    """It names the version, and so always the same calibrator."""
    calibrator: Calibrator
    tags: dict[str, str]


class NotRegistered(InputError):
    """There is no such model, version or alias."""

    aliases: Sequence[str] = ()
    """Those that the model has."""


def fetch(client: Client, uri: str) -> Registered:
    """`uri` is models:/NAME@ALIAS or models:/NAME/VERSION. None of the model's code is run."""
    if not (found := re.fullmatch(r"models:/([^/@]+)(?:@([\w-]+)|/(\d{1,9}))", uri)):
        raise InputError(f'"{shorten(uri)}" must read models:/NAME@ALIAS or models:/NAME/VERSION.')
    name, alias, number = found.groups()
    with client.explained(), tempfile.TemporaryDirectory() as folder:
        try:
            if alias:
                version = client.mlflow.get_model_version_by_alias(name, alias)
            else:
                version = client.mlflow.get_model_version(name, number)
        except mlflow.MlflowException as error:
            if error.error_code not in ABSENT:
                raise
            raise _absent(client, uri, name) from None
        pinned = f"models:/{name}/{version.version}"
        source = client.mlflow.get_model_version_download_uri(name, version.version)
        if (path := _calibrator_file(client, source, folder)) is None:
            raise InputError(f"{pinned} is a model, but not one of Calibrant's calibrators.")
        return Registered(pinned, calibrators.load(path), dict(version.tags))


def _calibrator_file(client: Client, source: str, folder: str) -> str | None:
    def download(name: str) -> str:
        server = client.location.address.for_client
        return mlflow.artifacts.download_artifacts(
            f"{source}/{name}", dst_path=folder, tracking_uri=server
        )

    about = mlflow.models.Model.load(download("MLmodel")).flavors.get("python_function", {})
    is_ours = re.fullmatch(r"calibrant\w*\.tracking\.model", about.get("loader_module", ""))
    return download(about["data"]) if is_ours else None


def _absent(client: Client, uri: str, name: str) -> NotRegistered:
    known = {model.name: model for model in client.mlflow.search_registered_models()}
    there = f"Its models are: {listing(known, 10) or 'none'}."
    if name in known:
        there = f"The aliases of {name} are: {listing(known[name].aliases) or 'none'}."
    error = NotRegistered(f"There is no {uri} in {client.location.address.shown}. {there}")
    error.aliases = list(known[name].aliases) if name in known else []
    return error
