bundle:
  name: toads

include:
  - resources/*.yml

variables:
  schema:
    description: Where the tables go
    default: toads
  plausible:
    description: The most toads that one sighting is believed to have
    default: 1000

targets:
  dev:
    default: true
    variables:
      schema: toads_dev
  prod: {}
