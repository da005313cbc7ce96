# Hourly, outside the training job's hours: a model is published only if the one that it started
# from is still current, so an update in mid-training would make that training fail.
# It reads what a Delta input has gained and lost, and publishes nothing if that is nothing.
resources:
  jobs:
    update:
      name: hashrec update
      schedule:
        quartz_cron_expression: 0 0 7-23 * * ?
        timezone_id: UTC
      max_concurrent_runs: 1
      queue:
        enabled: false
      timeout_seconds: 3300
      email_notifications:
        on_failure:
          - ${var.notify}
      tasks:
        - task_key: update
          max_retries: 2
          retry_on_timeout: true
          min_retry_interval_millis: 60000
          timeout_seconds: 1500
          python_wheel_task:
            package_name: hashrec_spark
            entry_point: hashrec
            parameters:
              - update
              - ${workspace.file_path}/hashrec.toml
              - --warehouse=${var.catalog}.${var.schema}
              - --run-id={{job.run_id}}
              - --interactions=${var.interactions}
              - --export=${var.export}
