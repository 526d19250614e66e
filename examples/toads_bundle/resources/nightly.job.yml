resources:
  jobs:
    nightly:
      name: toads_nightly_${bundle.target}
      description: Load the night's sightings, and count the toads.
      schedule:
        quartz_cron_expression: 0 30 5 * * ?
        timezone_id: Europe/Oslo
      tasks:
        - task_key: ingest
          pipeline_task:
            pipeline_id: ${resources.pipelines.ingestion.id}
        - task_key: transform
          depends_on:
            - task_key: ingest
          pipeline_task:
            pipeline_id: ${resources.pipelines.transformation.id}
