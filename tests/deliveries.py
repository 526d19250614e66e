"""Daily deliveries of made-up flights, with the faults that no rule names."""

import random

from harness import silver

HISTORY_DAYS = 10
FIRST_NEW_DAY = HISTORY_DAYS + 1


def land_day(yard, day, rows=200, nulls=0.02, distance_unit=1, delay_header="arr_delay"):
    """Land the flights of one day in March, and return the file's name."""
    chance = random.Random(day)
    lines = [f"flight,carrier,distance,{delay_header}"]
    for number in range(round(rows * chance.uniform(0.97, 1.03))):
        delay = "" if chance.random() < nulls else round(chance.gauss(5, 20))
        distance = chance.randint(200, 2500) * distance_unit
        lines.append(f"{day:02}-{number:04},{chance.choice(['AA', 'DL', 'UA'])},{distance},{delay}")
    name = f"2013-03-{day:02}.csv"
    yard.land(f"raw/{name}", "\n".join(lines) + "\n")
    return name


def land_history(yard):
    for day in range(1, FIRST_NEW_DAY):
        land_day(yard, day)


def flights(yard, *rules, **settings):
    schema = "flight STRING, carrier STRING, distance INT, arr_delay INT"
    return silver(yard.bronze(), *rules, name="flights", schema=schema, **settings)
