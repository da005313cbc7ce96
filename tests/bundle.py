"""The Databricks bundle's jobs, put together as its command line would."""

import re
import sys
from importlib import metadata
from pathlib import Path
from unittest import mock

import yaml

FOLDER = Path(__file__).parents[1] / "deploy" / "databricks"
BUNDLE = yaml.safe_load((FOLDER / "databricks.yml").read_text())


def jobs(target, files=FOLDER, **variables):
    """Each job with the target's compute merged in, and with every reference filled."""
    chosen = BUNDLE["targets"][target]
    defaults = {k: v["default"] for k, v in BUNDLE["variables"].items() if "default" in v}
    values = {
        f"var.{k}": v for k, v in (defaults | chosen.get("variables", {}) | variables).items()
    }
    values |= {
        "workspace.file_path": files,
        "workspace.current_user.userName": "me@example.com",
        "workspace.current_user.short_name": "me",
    }
    found = {}
    for path in (path for pattern in BUNDLE["include"] for path in FOLDER.glob(pattern)):
        found |= yaml.safe_load(path.read_text())["resources"]["jobs"]
    for name, added in chosen["resources"]["jobs"].items():
        tasks = {task["task_key"]: task for task in found[name]["tasks"]}
        for task in added["tasks"]:
            tasks[task["task_key"]] |= task
        found[name] |= added | {"tasks": list(tasks.values())}
    return _filled(found, values)


def arguments(task, run_id):
    parameters = task["python_wheel_task"]["parameters"]
    return [text.replace("{{job.run_id}}", run_id) for text in parameters]


def call(task, run_id):
    """As a wheel task does: the named entry point, with no arguments but ``sys.argv``."""
    wheel = task["python_wheel_task"]
    entry = metadata.distribution(wheel["package_name"]).entry_points[wheel["entry_point"]]
    with mock.patch.object(sys, "argv", [wheel["package_name"], *arguments(task, run_id)]):
        assert entry.load()() is None


def _filled(value, values):
    if isinstance(value, dict):
        return {key: _filled(inner, values) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, values) for inner in value]
    if not isinstance(value, str):
        return value
    if whole := re.fullmatch(r"\$\{([\w.]+)\}", value):
        return _filled(values[whole[1]], values)
    return re.sub(r"\$\{([\w.]+)\}", lambda found: str(_filled(values[found[1]], values)), value)
