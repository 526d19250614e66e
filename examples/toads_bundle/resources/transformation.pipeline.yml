resources:
  pipelines:
    transformation:
      name: toads_transformation_${bundle.target}
      catalog: main
      schema: ${var.schema}
      root_path: ../src
      libraries:
        - glob:
            include: ../src/transformations/**
      configuration:
        plausible: ${var.plausible}
