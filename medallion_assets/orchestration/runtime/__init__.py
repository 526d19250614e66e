"""What all our assets, jobs and sensors build on: resources, names, the heartbeat and the adapter to Dagster."""
