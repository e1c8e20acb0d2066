"""MLflow's server, with a script that puts `view_of` where the browser keeps its own view.

A view that comes with a link is lost on Back or a reload, and this one is not. MLflow finds this
module through the entry point `mlflow.app`.
"""

import json
import os
from pathlib import Path
from typing import Any

from flask import Response, request
from mlflow.server import app
from mlflow.server.fastapi_app import create_fastapi_app

from calibrant.tracking.library import mlflow
from calibrant.tracking.ui import EXPERIMENT, STORE
from calibrant.tracking.view import view_of


def _script() -> Response:
    experiment, uri = os.environ[EXPERIMENT], os.environ[STORE]
    view = view_of(mlflow.MlflowClient(uri, uri), experiment)
    code = Path(__file__).with_name("view.js").read_text("utf-8")
    call = f"showView({json.dumps(experiment)}, {json.dumps(view)});"
    return Response(code + call, mimetype="text/javascript", headers={"Cache-Control": "no-store"})


def _with_script(response: Response) -> Response:
    if request.path != "/" or response.mimetype != "text/html":
        return response
    page = Path(str(app.static_folder), "index.html").read_text("utf-8")
    return Response(page.replace("<head>", '<head><script src="calibrant.js"></script>', 1))


def create_app() -> Any:
    app.add_url_rule("/calibrant.js", view_func=_script)
    app.after_request(_with_script)
    return create_fastapi_app(app)
