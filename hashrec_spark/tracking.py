"""Optional logging to MLflow. Commands that share a run id share one MLflow run."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import Field

from hashrec_spark.errors import SetupError
from hashrec_spark.progress import log
from hashrec_spark.settings import Settings

Metrics = Mapping[str, float | Sequence[float]]
"""A sequence is logged step by step."""

_KEY = "hashrec.key"
_SECRET = re.compile(r"(?<=://)[^/@\s]*:[^/@\s]*@|\?\S*=\S*")


class MLflowSettings(Settings):
    """Logging of settings, metrics and the evaluation report."""

    experiment: str | None = Field(None, min_length=1)
    """The experiment to log to, which is made if need be. Unset, nothing is logged."""
    tracking_uri: str | None = Field(None, min_length=1)
    """Unset, it is MLflow's own: `MLFLOW_TRACKING_URI`, or the workspace on Databricks."""


class Tracker:
    """Made before the work, so that a missing library is reported at once."""

    def __init__(self, settings: MLflowSettings, name: str, run_id: str) -> None:
        if settings.experiment and find_spec("mlflow") is None:
            raise SetupError(
                "mlflow.experiment is set, but MLflow is not installed. Install the `mlflow` extra."
            )
        self.settings, self.title = settings, f"{name} {run_id}"

    def record(
        self, params: Mapping[str, Any], metrics: Metrics, files: Iterable[str] = ()
    ) -> None:
        self._log(partial(_record, params, metrics, files))

    def log_model(self, folder: Path) -> None:
        """Log a folder that was exported for serving, as the run's pyfunc model ``model``."""
        self._log(partial(_log_model, folder))

    def _log(self, write: Callable[[Any, Any], None]) -> None:
        """The work is done by now, so a tracking server that fails costs only a warning."""
        if self.settings.experiment is None:
            return
        try:
            client, run = self._open(self.settings.experiment)
            write(client, run)
            client.set_terminated(run.info.run_id)
        except Exception as error:
            log.warning("Could not log to MLflow: %s", _SECRET.sub("", str(error)))

    def _open(self, name: str) -> tuple[Any, Any]:
        from mlflow import MlflowClient

        client = MlflowClient(self.settings.tracking_uri)
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name)
        # A digest, since the filter below has no way to bind a value.
        key = hashlib.sha256(self.title.encode()).hexdigest()
        earlier = client.search_runs([experiment], f"tags.`{_KEY}` = '{key}'", max_results=1)
        if earlier:
            return client, earlier[0]
        return client, client.create_run(experiment, None, {_KEY: key}, self.title)


def _record(
    params: Mapping[str, Any], metrics: Metrics, files: Iterable[str], client: Any, run: Any
) -> None:
    from mlflow.entities import Metric, Param

    now = round(time.time() * 1000)
    client.log_batch(
        run.info.run_id,
        metrics=[
            Metric(re.sub(r"[^\w.\-/]+", "_", metric.replace("@", "_at_")), value, now, step)
            for metric, values in metrics.items()
            for step, value in enumerate(values if isinstance(values, Sequence) else [values])
        ],
        # MLflow lets no param change, so the first command to give one decides.
        params=[Param(k, text) for k, text in _flat(params) if k not in run.data.params],
    )
    for file in files:
        client.log_artifact(run.info.run_id, file)


def _log_model(folder: Path, client: Any, run: Any) -> None:
    """Through the client, since ``log_model`` would use the process's active run and URI."""
    from hashrec_spark import pyfunc

    with TemporaryDirectory() as scratch:
        pyfunc.save(folder, saved := Path(scratch, "model"))
        client.log_artifacts(run.info.run_id, str(saved), "model")
    log.info("Logged the model to MLflow as runs:/%s/model", run.info.run_id)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Dotted keys, with no password or token that a URI may hold."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, _SECRET.sub("", str(value))
