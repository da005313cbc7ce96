# Nightly. The run id ties the tasks together, so a retry or a repair resumes from their results.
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
      timeout_seconds: 18000
      email_notifications:
        on_failure:
          - ${var.notify}
      tasks:
        - task_key: ingest
          max_retries: 2
          min_retry_interval_millis: 60000
          timeout_seconds: 3600
          python_wheel_task:
            package_name: hashrec_spark
            entry_point: hashrec
            parameters:
              - ingest
              - ${workspace.file_path}/hashrec.toml
              - --warehouse=${var.catalog}.${var.schema}
              - --run-id={{job.run_id}}
              - --interactions=${var.interactions}

        - task_key: train
          depends_on:
            - task_key: ingest
          max_retries: 2
          min_retry_interval_millis: 60000
          timeout_seconds: 7200
          python_wheel_task:
            package_name: hashrec_spark
            entry_point: hashrec
            parameters:
              - train
              - ${workspace.file_path}/hashrec.toml
              - --warehouse=${var.catalog}.${var.schema}
              - --run-id={{job.run_id}}

        - task_key: gate
          depends_on:
            - task_key: train
          max_retries: 1
          min_retry_interval_millis: 60000
          timeout_seconds: 7200
          python_wheel_task:
            package_name: hashrec_spark
            entry_point: hashrec
            parameters:
              - gate
              - ${workspace.file_path}/hashrec.toml
              - --warehouse=${var.catalog}.${var.schema}
              - --run-id={{job.run_id}}
              - --set=gate.enabled=true

        - task_key: recommend
          depends_on:
            - task_key: gate
          max_retries: 2
          min_retry_interval_millis: 60000
          timeout_seconds: 3600
          python_wheel_task:
            package_name: hashrec_spark
            entry_point: hashrec
            parameters:
              - recommend
              - ${workspace.file_path}/hashrec.toml
              - --warehouse=${var.catalog}.${var.schema}
              - --run-id={{job.run_id}}
              - --set=gate.enabled=true

        - task_key: export
          depends_on:
            - task_key: recommend
          max_retries: 2
          min_retry_interval_millis: 60000
          timeout_seconds: 3600
          python_wheel_task:
            package_name: hashrec_spark
            entry_point: hashrec
            parameters:
              - export
              - ${workspace.file_path}/hashrec.toml
              - --warehouse=${var.catalog}.${var.schema}
              - --run-id={{job.run_id}}
              - --export=${var.export}
