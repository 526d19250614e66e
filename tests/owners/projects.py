"""Small projects in folders of their own, which share the yard's lake and landing folder."""

import json

TEXT = """
import medallion_assets as ma

raw = ma.bronze("raw", ma.Files({landing!r}))

@ma.silver(inputs=[raw])
@ma.expect_or_drop("good", {rule!r})
def clean(raw):
    return raw.select("id")

@ma.gold(inputs=[clean])
def total(clean):
    return clean.selectExpr({total!r})
{more}
defs = ma.definitions([{tables}]{name})
"""
EXTRA = "@ma.gold(inputs=[clean])\ndef extra(clean):\n    return clean\n"


def project(yard, path, name=None, landing="raw", rule="id <> 'bad'", total="count(*) AS n", more="", tables="total"):
    """Write a pipeline of bronze.raw, silver.clean and gold.total to this path."""
    name, landing = f", name={name!r}" if name else "", str(yard.folder / "landing" / landing)
    text = TEXT.format(landing=landing, rule=rule, total=total, more=more, tables=tables, name=name)
    return yard.write(path, text)


def sql_project(yard, path, **queries):
    """Write a Lakeflow file with a materialized view in the schema gold for each query."""
    views = [f"CREATE MATERIALIZED VIEW gold.{name} AS {query};" for name, query in queries.items()]
    return yard.write(path, "\n".join(views))


def command(yard, name, path, *options, status=0):
    result = yard.cli(name, path, *options, "--lake", yard.lake)
    assert result.exit_code == status, result.output
    return result


def json_of(yard, name, path, *options, status=0):
    return json.loads(command(yard, name, path, *options, "--json", status=status).stdout)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
