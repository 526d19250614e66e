"""How many planted faults `no_anomalies` names, and how many clean deliveries it flags.

    python benchmarks/anomaly_accuracy.py [--seed N] [--verbose] [SERIES]...

Each series is first compared as it is, as one first load, which gives the false alarms. Then one fault is planted in
each delivery after the first 14, and that delivery is compared with the history that the first load had before it.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

import anomaly_series
from anomaly_series import FAULTS, RHYTHMS, Delivery, Targets, plant
from medallion_quality.stability.detection import find_anomalies, find_anomalies_in_order
from medallion_quality.stability.history import HISTORY_LENGTH, Precedent
from medallion_quality.stability.profile import Profile, profile_of
from medallion_quality.stability.settings import Stability


@dataclass
class Accuracy:
    clean: int = 0
    storms: int = 0
    storms_flagged: int = 0
    seconds: float = 0
    false_alarms: list[str] = field(default_factory=list)
    planted: Counter[str] = field(default_factory=Counter)
    missed: Counter[str] = field(default_factory=Counter)


def measure(series: Iterable[Delivery], targets: Targets, seed: int) -> Accuracy:
    deliveries = list(series)
    profiles = [_profile(delivery, delivery.rows) for delivery in deliveries]
    started = time.process_time()
    found = find_anomalies_in_order(profiles, [], Stability())
    accuracy = Accuracy(seconds=time.process_time() - started)
    random = np.random.default_rng(seed)
    faults = [fault for fault in FAULTS if fault != "duplicates" or targets.unique]
    history: list[Precedent] = []
    for position, (delivery, profile, anomalies) in enumerate(zip(deliveries, profiles, found, strict=True)):
        if delivery.is_storm:
            accuracy.storms += 1
            accuracy.storms_flagged += bool(anomalies)
        else:
            accuracy.clean += 1
            accuracy.false_alarms += [anomaly.sentence for anomaly in anomalies[:1]]
        if position >= 14 and not delivery.is_storm:
            fault = faults[position % len(faults)]
            rows, column = plant(fault, delivery.rows, targets, random)
            named = find_anomalies(_profile(delivery, rows), history[-HISTORY_LENGTH:], Stability())
            accuracy.planted[fault] += 1
            accuracy.missed[fault] += column not in {anomaly.column for anomaly in named}
        if not anomalies:
            history.append(Precedent(profile))
    return accuracy


def _profile(delivery: Delivery, rows: pd.DataFrame) -> Profile:
    schema = pa.schema(
        (name, pa.string() if dtype == np.object_ else pa.array(rows[name].iloc[:0]).type)
        for name, dtype in rows.dtypes.items()
    )
    table = pa.Table.from_pandas(rows, schema, preserve_index=False, nthreads=1)
    return profile_of(table, f"{delivery.moment:%Y-%m-%dT%H}.csv", delivery.moment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", nargs="*", default=["flights", "weather", *RHYTHMS])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="list the false alarms and the missed faults")
    options = parser.parse_args()
    print("| Series | Faults named | Clean deliveries flagged | Storm days flagged | Time for each delivery |")
    print("|---|---|---|---|---|")
    for name in options.series:
        if name == "flights":
            result = measure(anomaly_series.flights(), anomaly_series.FLIGHT_TARGETS, options.seed)
        elif name == "weather":
            result = measure(anomaly_series.weather(), anomaly_series.WEATHER_TARGETS, options.seed)
        else:
            series = anomaly_series.orders(name, options.seed, 24 * 21 if name == "hourly" else 365)
            result = measure(series, anomaly_series.ORDER_TARGETS, options.seed)
        planted, alarms = result.planted.total(), len(result.false_alarms)
        named = planted - result.missed.total()
        storms = f"{result.storms_flagged} of {result.storms}" if result.storms else ""
        print(
            f"| {name} | {named} of {planted} ({named / planted:.1%}) "
            f"| {alarms} of {result.clean} ({alarms / result.clean:.1%}) | {storms} "
            f"| {1000 * result.seconds / (result.clean + result.storms):.1f} ms |"
        )
        if options.verbose:
            print(f"  missed: {dict(+result.missed)}", *result.false_alarms[:12], sep="\n  ")


if __name__ == "__main__":
    main()
