import pandera.pyspark as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

import medallion_assets as ma

raw = ma.bronze("sightings", ma.Files("landing/sightings", format="csv"))


class Sighting(pa.DataFrameModel):
    sighting_id: T.StringType = pa.Field(metadata=ma.column(on_violation="fail"))
    site: T.StringType = pa.Field(description="The pond or lake")
    toads: T.IntegerType = pa.Field(ge=0)
    seen_at: T.TimestampType


@ma.silver(inputs=[raw], schema=Sighting)
@ma.expect("plausible_count", "toads < 1000")
def sightings(raw: DataFrame) -> DataFrame:
    """Sightings with real types."""
    return raw


@ma.gold(inputs=[sightings])
def toads_per_day(seen: DataFrame) -> DataFrame:
    """Sightings and toads for each day."""
    day = F.to_date("seen_at").alias("day")
    return seen.groupBy(day).agg(F.count("*").alias("sightings"), F.sum("toads").alias("toads"))


defs = ma.definitions([raw, sightings, toads_per_day])
