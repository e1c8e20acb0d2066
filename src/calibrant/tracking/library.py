"""MLflow itself, loaded with its usage reports off."""

from calibrant.runtime.environment import local_only, unset, variables

with local_only(), variables(unset({"MLFLOW_LOGGING_LEVEL": "WARNING"})):
    import mlflow
    import mlflow.pyfunc  # it patches `warnings` as it loads, which is not safe among threads
    import mlflow.types

__all__ = ["mlflow"]
