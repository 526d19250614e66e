"""Evaluates the sensors of graphs.py once, and prints how many runs they ask for."""

import dagster as dg

from graphs import defs

with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
    requests = []
    for sensor in defs.sensors:
        with dg.build_sensor_context(instance, definitions=defs) as context:
            requests += sensor.evaluate_tick(context).run_requests
print(len(requests))
