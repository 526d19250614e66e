"""Every flight out of New York in 2013. `python land.py` fills the landing folder."""

import pandera.pyspark as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma

raw_flights, raw_airlines, raw_airports, raw_weather = (
    ma.bronze(name, ma.Files(f"landing/{name}", format="csv", null_values=["NA"]))
    for name in ("flights", "airlines", "airports", "weather")
)


@ma.silver(inputs=[raw_airlines], schema="carrier STRING NOT NULL, name STRING NOT NULL")
@ma.expect_unique("one_name_per_carrier", "carrier", on_violation="fail")
def airlines(raw: DataFrame) -> DataFrame:
    """Airlines by their two-letter code."""
    return raw


class Airport(pa.DataFrameModel):
    faa: T.StringType = pa.Field(description="The FAA's code")
    name: T.StringType
    lat: T.DoubleType = pa.Field(ge=-90, le=90)
    lon: T.DoubleType = pa.Field(ge=-180, le=180)

    class Config:
        unique = ("faa",)


@ma.silver(inputs=[raw_airports], schema=Airport)
def airports(raw: DataFrame) -> DataFrame:
    """Airports and where they are."""
    return raw


class Weather(pa.DataFrameModel):
    origin: T.StringType
    year: T.IntegerType
    month: T.IntegerType
    day: T.IntegerType
    hour: T.IntegerType = pa.Field(description="Local time, so one hour comes twice in the autumn")
    temp: T.DoubleType = pa.Field(nullable=True, description="Degrees Fahrenheit")
    wind_speed: T.DoubleType = pa.Field(nullable=True, le=200, description="Miles per hour")
    time_hour: T.TimestampType


@ma.silver(inputs=[raw_weather], schema=Weather)
@ma.expect_unique("one_reading_per_hour", ["origin", "year", "month", "day", "hour"])
def weather(raw: DataFrame) -> DataFrame:
    """Hourly weather at the three airports."""
    return raw


class Flight(pa.DataFrameModel):
    carrier: T.StringType
    flight: T.IntegerType
    tailnum: T.StringType = pa.Field(nullable=True)
    origin: T.StringType = pa.Field(isin=["EWR", "JFK", "LGA"])
    dest: T.StringType
    time_hour: T.TimestampType = pa.Field(description="The hour of the scheduled departure")
    dep_delay: T.IntegerType = pa.Field(nullable=True, description="Minutes")
    arr_delay: T.IntegerType = pa.Field(description="Minutes. A cancelled or diverted flight has none")
    distance: T.IntegerType = pa.Field(gt=0, description="Miles")


@ma.silver(inputs=[raw_flights], schema=Flight, tolerance="10%")
@ma.expect_reference("known_destination", "dest", airports, to="faa")
def flights(raw: DataFrame) -> DataFrame:
    """Flights that arrived."""
    return raw


@ma.gold(inputs=[flights, airlines])
@ma.expect_match("every_flight_counted", "sum(flights)", flights, to="count(*)", on_violation="fail")
def delay_by_airline(flights: DataFrame, airlines: DataFrame) -> DataFrame:
    """Each airline's flights and mean arrival delay in minutes."""
    return (
        flights.join(airlines, "carrier")
        .groupBy("carrier", "name")
        .agg(F.count("*").alias("flights"), F.round(F.avg("arr_delay"), 2).alias("mean_arr_delay"))
    )


defs = ma.definitions([weather, delay_by_airline])
