"""A calibrator as an MLflow model that needs only NumPy and MLflow.

The model carries the modules that apply a calibrator. They are renamed after their content, so
that they clash neither with an installed Calibrant nor with another release's models.
"""

import hashlib
import io
import json
import platform
import re
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

from calibrant.calibrators import Calibrator
from calibrant.tracking.library import mlflow

CARRIED = (
    *("errors.py", "files.py", "limits.py", "tracking/model.py"),
    *("calibrators/*.py", "data/*.py", "numerics/*.py"),
)


@cache
def _code() -> tuple[str, bytes]:
    """The package's name, and the package as a zip archive."""
    root = Path(__file__).parents[1]
    sources = {"__init__.py": "", "tracking/__init__.py": ""} | {
        path.relative_to(root).as_posix(): path.read_text("utf-8")
        for pattern in CARRIED
        for path in sorted(root.glob(pattern))
    }
    name = "calibrant_" + hashlib.sha256(repr(sources).encode()).hexdigest()[:12]
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, source in sources.items():
            archive.writestr(
                f"{name}/{path}", re.sub(r"\bfrom calibrant\b", f"from {name}", source)
            )
    return name, data.getvalue()


def save_model(calibrator: Calibrator, folder: Path, run_id: str, model_id: str) -> None:
    """Not through `pyfunc.save_model`, which copies in the current folder's project files."""
    name, code = _code()
    shape = (
        (-1, -1 if calibrator.has_choices_ else calibrator.classes_)
        if calibrator.classes_
        else (-1, -1)
        if calibrator.written.multilabel
        else (-1,)
    )
    probabilities = mlflow.types.Schema([mlflow.types.TensorSpec(np.dtype("float64"), shape)])
    model = mlflow.models.Model(
        run_id=run_id,
        model_id=model_id,
        # MLflow enforces an input schema, and none admits both bare arrays and named columns.
        signature=mlflow.models.ModelSignature(outputs=probabilities),
        metadata={"score_columns": calibrator.columns_, "scale": calibrator.written.scale}
        | ({"other_columns": calibrator.columns_read} if calibrator.columns_read else {}),
    )
    mlflow.pyfunc.add_to_model(
        model,
        loader_module=f"{name}.tracking.model",
        data="calibrator.json",
        code="code.zip",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
    )
    model.save(folder / "MLmodel")
    calibrator.save(folder / "calibrator.json")
    (folder / "code.zip").write_bytes(code)
    python = platform.python_version()
    needs = [f"mlflow=={mlflow.__version__}", f"numpy=={np.__version__}"]
    (folder / "requirements.txt").write_text("\n".join(needs) + "\n")
    environments = {
        "python_env.yaml": {"python": python, "dependencies": ["-r requirements.txt"]},
        "conda.yaml": {
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": needs}],
        },
    }
    for file, document in environments.items():
        (folder / file).write_text(json.dumps(document, indent=2))  # JSON is also YAML
