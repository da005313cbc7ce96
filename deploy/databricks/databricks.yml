bundle:
  name: hashrec
  databricks_cli_version: ">= 0.260.0"

include:
  - resources/*.yml

artifacts:
  wheel:
    type: whl
    path: .
    build: python3 -m pip wheel --quiet --no-deps --wheel-dir dist ../..
    files:
      - source: ./dist/*.whl
    dynamic_version: true # serverless compute would keep an old wheel of the same version

variables:
  catalog:
    description: The catalog of the pipeline's tables. Unity Catalog allows no dot or blank in a name.
  schema:
    description: The schema of the pipeline's tables.
    default: hashrec
  volume:
    description: An existing volume in that schema, for the export.
    default: exports
  interactions:
    description: >-
      The table, or path in a volume, to learn from. With delta.enableChangeDataFeed on it, each
      job reads only its changes.
  export:
    description: Where a copy of the lists goes.
    default: /Volumes/${var.catalog}/${var.schema}/${var.volume}/recommendations.parquet
  notify:
    description: Who is told of a failure.
    default: ${workspace.current_user.userName}
  node_type:
    description: The machines of dedicated compute. The default is AWS's.
    default: m6id.2xlarge
  workers:
    description: How many workers dedicated compute has.
    default: 2

# The jobs in resources/ name no compute. Each target adds its own, task by task.
targets:
  dev:
    default: true
    mode: development
    variables: &development
      schema: hashrec_${workspace.current_user.short_name}
    resources: &dedicated
      jobs:
        train:
          job_clusters: &clusters
            - job_cluster_key: main
              new_cluster:
                spark_version: 17.3.x-scala2.13
                data_security_mode: DATA_SECURITY_MODE_DEDICATED # the mode that has RDDs
                node_type_id: ${var.node_type}
                num_workers: ${var.workers}
          tasks:
            - task_key: train
              job_cluster_key: main
              libraries: &wheel
                - whl: ./dist/*.whl
        update:
          job_clusters: *clusters
          tasks:
            - { task_key: update, job_cluster_key: main, libraries: *wheel }

  dev_serverless:
    mode: development
    variables: *development
    resources: &serverless
      jobs:
        train:
          environments: &environments
            - environment_key: main
              spec:
                environment_version: "4"
                dependencies:
                  - ./dist/*.whl
          tasks:
            - { task_key: train, environment_key: main }
        update:
          environments: *environments
          tasks:
            - { task_key: update, environment_key: main }

  prod:
    mode: production
    workspace: &production
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/${bundle.target}
    resources: *dedicated

  prod_serverless:
    mode: production
    workspace: *production
    resources: *serverless
