resources:
  pipelines:
    ingestion:
      name: toads_ingestion_${bundle.target}
      catalog: main
      schema: ${var.schema}
      libraries:
        - glob:
            include: ../src/ingestion/**
