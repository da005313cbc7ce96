# Nightly. One task reads and packs the input once, trains, passes the gate, publishes and exports.
# With the run id, a retry or a repair goes on from the ingest and the last checkpoint.
resources:
  jobs:
    train:
      name: hashrec train
      schedule:
        quartz_cron_expression: 0 0 1 * * ?
        timezone_id: UTC
      max_concurrent_runs: 1
      queue:
        enabled: true
      timeout_seconds: 21000
      email_notifications:
        on_failure:
          - ${var.notify}
      tasks:
        - task_key: train
          max_retries: 2
          retry_on_timeout: true
          min_retry_interval_millis: 60000
          timeout_seconds: 9000
          python_wheel_task:
            package_name: hashrec_spark
            entry_point: hashrec
            parameters:
              - run
              - ${workspace.file_path}/hashrec.toml
              - --warehouse=${var.catalog}.${var.schema}
              - --run-id={{job.run_id}}
              - --interactions=${var.interactions}
              - --export=${var.export}
