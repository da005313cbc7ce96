import pytest
from databricks.bundles.jobs import Job

from hashrec_spark import cli
from tests import bundle


@pytest.fixture(params=bundle.BUNDLE["targets"])
def jobs(request):
    return bundle.jobs(request.param, catalog="main", interactions="main.shop.events")


def test_jobs_fit_the_types_of_databricks(jobs):
    for job in jobs.values():
        assert Job.from_dict(job).as_dict() == job
    with pytest.raises(ValueError, match="max_retry"):
        Job.from_dict({"tasks": [{"task_key": "a", "max_retry": 1}]})


def test_every_task_has_compute_the_wheel_retries_and_a_time_out(jobs):
    for job in jobs.values():
        clusters = [cluster["job_cluster_key"] for cluster in job.get("job_clusters", ())]
        serverless = {e["environment_key"]: e["spec"] for e in job.get("environments", ())}
        assert job["email_notifications"]["on_failure"] == ["me@example.com"]
        for task in job["tasks"]:
            assert task["max_retries"] > 0
            assert task["retry_on_timeout"]
            assert 0 < 2 * task["timeout_seconds"] < job["timeout_seconds"]  # room for a retry
            if serverless:
                assert serverless[task["environment_key"]]["dependencies"] == ["./dist/*.whl"]
            else:
                assert task["job_cluster_key"] in clusters
                assert task["libraries"] == [{"whl": "./dist/*.whl"}]


def test_both_jobs_follow_one_input_into_one_warehouse_behind_the_gate(jobs):
    tasks = (*jobs["train"]["tasks"], *jobs["update"]["tasks"])
    options = [cli._parser().parse_args(bundle.arguments(task, "7")) for task in tasks]
    assert [o.command for o in options] == ["run", "update"]
    nightly, hourly = map(cli._config, options)
    assert nightly == hourly
    assert (nightly.run_id, nightly.input.append) == ("7", False)
    assert nightly.gate.enabled is not False
