"""Marking columns as sensitive, and how the marks follow them through the lake."""

import pandera.pyspark as pa
import pytest
from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_assets.catalog.marks.sensitive import sensitive_columns
from medallion_assets.catalog.state import state_of
from medallion_quality.errors import DefinitionError
from medallion_resources.delta.lake import Lake
from medallion_resources.storage.location import Location

PEOPLE = "id,E-Mail,City\n1,ann@example.org,Oslo\nx,bo@example.org,Bergen\n"


def bronze(yard, **arguments):
    yard.land("raw/a.csv", PEOPLE)
    return ma.bronze("raw", ma.Files(yard.folder / "landing" / "raw"), **arguments)


def people(raw, **arguments):
    def renamed(rows):
        return rows.select("id", F.lower("e_mail").alias("contact"), "city")

    return silver(raw, transform=renamed, schema="id INT, contact STRING, city STRING", **arguments)


def cities(table, **arguments):
    @ma.gold(inputs=[table], **arguments)
    def cities(rows):
        return rows.groupBy("city").agg(F.count("contact").alias("n"), F.max("contact").alias("last"))

    return cities


def metadata_in_dagster(yard, table):
    result = yard.definitions(table).resolve_implicit_global_asset_job_def().execute_in_process()
    materializations = [event.materialization for event in result.get_asset_materialization_events()]
    return next(each.metadata for each in materializations if each.asset_key == table.key)


def sensitive(yard, table):
    """By the lake alone."""
    lake = Lake(Location.parse(str(yard.lake)))
    return sensitive_columns(lake, table).among(lake.open(table).schema.names)


@pytest.mark.on_spark
def test_a_mark_on_a_header_follows_its_column_downstream_and_into_quarantine(yard):
    yard.update(cities(people(bronze(yard, sensitive=["E-MAIL"]))))

    assert sensitive(yard, "silver.clean") == ["contact"]
    assert sensitive(yard, "silver.clean_quarantine") == ["e_mail"]
    assert sensitive(yard, "gold.cities") == ["last"]


def test_a_mark_in_a_contract_covers_the_input_column(yard):
    class Person(pa.DataFrameModel):
        contact: str = pa.Field(metadata=ma.column(source="E-Mail", sensitive=True))
        city: str

    yard.update(silver(bronze(yard), schema=Person))

    assert sensitive(yard, "bronze.raw") == ["e_mail"]


def test_a_cleared_mark_goes_no_further(yard):
    yard.update(cities(people(bronze(yard, sensitive=["e_mail"]), not_sensitive=["contact"])))

    assert sensitive(yard, "gold.cities") == []
    assert sensitive(yard, "silver.clean_quarantine") == ["e_mail"]


def test_an_idle_run_adds_and_removes_a_mark_with_no_warning(yard):
    path = yard.folder / "landing" / "raw"
    yard.update(cities(people(bronze(yard))))

    outcomes = yard.update(cities(people(ma.bronze("raw", ma.Files(path)), sensitive=["contact"])))
    assert (sensitive(yard, "bronze.raw"), sensitive(yard, "gold.cities")) == (["e_mail"], ["last"])

    yard.update(cities(people(ma.bronze("raw", ma.Files(path)))))
    assert sensitive(yard, "gold.cities") == []
    assert not [result.name for outcome in outcomes.values() for result in outcome.results if result.failed]


def test_todays_declarations_count_before_a_run(yard):
    yard.update(people(bronze(yard)))

    lake = yard.context(people(bronze(yard), sensitive=["contact"])).lake

    assert "contact" in sensitive_columns(lake, "silver.clean")
    assert "e_mail" in sensitive_columns(lake, "silver.clean_quarantine")


def test_a_mark_reaches_another_pipelines_table(yard):
    yard.update(people(bronze(yard, sensitive=["e_mail"])), owner="first")
    yard.update(cities("silver.clean"), owner="second")

    assert sensitive(yard, "gold.cities") == ["last"]


def test_stored_rows_keep_the_mark_of_the_definition_that_made_them(yard):
    raw = bronze(yard, sensitive=["e_mail"])
    edited = silver(raw, transform=lambda rows: rows.select(F.col("city").alias("x")))
    yard.update(silver(raw, transform=lambda rows: rows.select(F.col("e_mail").alias("x"))))

    yard.update(edited)
    assert sensitive(yard, "silver.clean") == ["x"]

    yard.update(edited, full_refresh=["silver.clean"])
    assert sensitive(yard, "silver.clean") == []


def test_a_first_mark_covers_the_stored_rows_of_a_query_that_has_been_edited(yard):
    yard.update(silver(bronze(yard), transform=lambda rows: rows.select(F.col("e_mail").alias("x"))))
    edited = silver(bronze(yard, sensitive=["e_mail"]), transform=lambda rows: rows.select(F.col("city").alias("x")))

    notes = yard.update(edited)["silver.clean"].notes
    assert sensitive(yard, "silver.clean") == ["x"]
    assert "until a full refresh" in notes[-1]

    yard.update(edited, full_refresh=["silver.clean"])
    assert sensitive(yard, "silver.clean") == []


def test_a_first_mark_in_a_contract_is_no_edit_of_the_query(yard):
    def table(**mark):
        class Person(pa.DataFrameModel):
            e_mail: str = pa.Field(metadata=ma.column(**mark))
            city: str

        return silver(bronze(yard), schema=Person)

    yard.update(table())
    yard.update(table(sensitive=True))

    assert sensitive(yard, "silver.clean") == ["e_mail"]


@pytest.mark.parametrize(("incremental", "full_refresh"), [(True, ["silver.clean"]), (False, [])])
def test_stored_rows_keep_their_mark_until_an_update_has_succeeded(yard, incremental, full_refresh):
    raw = bronze(yard, sensitive=["e_mail"])
    yard.update(silver(raw, transform=lambda rows: rows.select(F.col("e_mail").alias("x")), incremental=incremental))

    def edited(*rules):
        return silver(
            raw, *rules, transform=lambda rows: rows.select(F.col("city").alias("x")), incremental=incremental
        )

    yard.failure(edited(ma.expect_or_fail("never", "x = ''")), full_refresh=full_refresh)
    assert sensitive(yard, "silver.clean") == ["x"]

    yard.update(edited(), full_refresh=full_refresh)
    assert sensitive(yard, "silver.clean") == []


def test_stored_rows_keep_their_mark_if_the_update_from_another_input_fails(yard):
    raw = bronze(yard, sensitive=["e_mail"])
    yard.land("other/a.csv", PEOPLE)
    other = ma.bronze("other", ma.Files(yard.folder / "landing" / "other"))
    yard.update(silver(raw, incremental=False))

    yard.failure(raw, silver(other, ma.expect_or_fail("never", "city = ''"), incremental=False))

    assert "e_mail" in sensitive(yard, "silver.clean")


def test_a_value_that_a_function_has_collected_puts_all_columns_in_doubt(yard):
    @ma.gold(inputs=[bronze(yard, sensitive=["e_mail"])])
    def first(rows):
        return rows.select(F.lit(rows.first().e_mail).alias("x"))

    yard.update(first)

    assert sensitive(yard, "gold.first") == ["x"]


def test_a_mark_follows_a_view_into_a_keyed_table_and_its_changes(yard):
    view = ma.view(inputs=[bronze(yard, sensitive=["e_mail"])], name="v")(
        lambda rows: rows.withColumnRenamed("e_mail", "m")
    )
    yard.update(silver(view, keys="id", sequence_by="city", scd_type=2))

    assert sensitive(yard, "silver.clean") == ["m"]
    assert "m" in sensitive(yard, "silver.clean._changes")


@pytest.mark.on_spark
def test_a_table_property_marks_a_column_of_a_lakeflow_table(yard):
    yard.land("raw/a.csv", PEOPLE)
    tables = yard.sql_tables(f"""
        CREATE STREAMING TABLE people TBLPROPERTIES ('medallion.sensitive' = 'E-Mail')
        AS SELECT * FROM STREAM read_files('{yard.folder}/landing/raw', format => 'csv', header => true);
        CREATE MATERIALIZED VIEW cities AS SELECT City, count(*) AS n, max(`E-Mail`) AS last FROM people GROUP BY City;
    """)

    yard.update(*tables)

    assert sensitive(yard, "default.people") == ["e_mail", "_rescued_data"]
    assert sensitive(yard, "default.cities") == ["last"]


def test_a_table_property_marks_a_column_in_medallion_sql(yard):
    yard.sql("CREATE TABLE hr.staff (id INT, email STRING) TBLPROPERTIES ('medallion.sensitive' = 'email')")

    assert sensitive(yard, "hr.staff") == ["email"]


def test_a_new_mark_downstream_leaves_the_values_of_other_columns_in_profiles(yard):
    clean = people(bronze(yard))
    yard.update(cities(clean, sensitive=["last"]))
    yard.update(cities(clean, sensitive=["last"]))

    profiles = state_of(yard.context(clean).lake.open("silver.clean")).profiles
    assert set(profiles.columns_with_values) == {"id", "city"}


def test_a_column_that_comes_in_place_of_a_sensitive_one_is_sensitive_until_it_is_cleared(yard):
    yard.update(silver(bronze(yard, sensitive=["e_mail"])))
    yard.land("raw/b.csv", "id,E-Mail,City,Country\n2,b@example.org,Moss,NO\n")
    yard.land("raw/c.csv", "id,Contact,City,Country\n3,c@example.org,Moss,NO\n")
    files = ma.Files(yard.folder / "landing" / "raw")

    notes = yard.update(silver(ma.bronze("raw", files, sensitive=["e_mail"])))["bronze.raw"].notes
    assert sensitive(yard, "silver.clean") == ["e_mail", "contact"]
    assert "The column contact is masked" in notes[-1]

    yard.update(silver(ma.bronze("raw", files, sensitive=["e_mail"], not_sensitive=["contact"])))
    assert sensitive(yard, "silver.clean") == ["e_mail"]


def test_a_lakeflow_table_can_clear_a_column_that_came_in_place_of_a_sensitive_one(yard):
    yard.land("raw/a.csv", PEOPLE)
    yard.land("raw/b.csv", "id,Country,City\n3,NO,Moss\n")

    def update(more_properties=""):
        tables = yard.sql_tables(f"""
            CREATE STREAMING TABLE people TBLPROPERTIES ('medallion.sensitive' = 'E-Mail'{more_properties})
            AS SELECT * FROM STREAM read_files('{yard.folder}/landing/raw', format => 'csv', header => true);
        """)
        return [note for outcome in yard.update(*tables).values() for note in outcome.notes]

    update()
    assert "country" in sensitive(yard, "default.people")

    notes = update(", 'medallion.notSensitive' = 'Country'")
    assert "country" not in sensitive(yard, "default.people")
    assert not [note for note in notes if "is masked" in note]


def test_a_misspelled_column_of_a_contract_is_refused(yard):
    with pytest.raises(DefinitionError, match=r"'contakt' is not in its schema.*contact"):
        people(bronze(yard), sensitive=["contakt"])


def test_a_misspelled_column_of_bronze_is_named_and_all_columns_are_masked(yard):
    outcomes = yard.update(people(bronze(yard, sensitive=["email"])))

    assert "'email' is marked as sensitive" in outcomes["bronze.raw"].notes[-1]
    assert sensitive(yard, "silver.clean") == ["id", "contact", "city"]


def test_tracing_columns_takes_no_rows_from_a_function_that_makes_a_temporary_view(yard):
    @ma.gold(inputs=[bronze(yard)])
    def places(rows):
        rows.createOrReplaceTempView("landed")
        return rows.sparkSession.sql("SELECT city FROM landed")

    metadata = metadata_in_dagster(yard, places)

    assert metadata["dagster/row_count"].value == 2
    assert metadata["dagster/column_lineage"].value.deps_by_column["city"][0].column_name == "city"


def test_dagster_gets_a_tag_on_each_sensitive_column(yard):
    metadata = metadata_in_dagster(yard, people(bronze(yard, sensitive=["e_mail"])))

    assert [column.name for column in metadata["dagster/column_schema"].value.columns if column.tags] == ["contact"]


def test_dagster_gets_the_lineage_of_columns_also_without_marks(yard):
    metadata = metadata_in_dagster(yard, people(bronze(yard)))

    (source,) = metadata["dagster/column_lineage"].value.deps_by_column["contact"]
    assert (source.asset_key.path, source.column_name) == (["bronze", "raw"], "e_mail")
