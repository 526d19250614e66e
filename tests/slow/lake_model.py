"""Two pipelines that share a lake, as plain values: their code, and the rows that each table must then have."""

import datetime as dt
from dataclasses import dataclass, field

# A file has a row for each of these amounts: one that all tables keep, two above a limit, and one that is no number.
AMOUNTS = ("1", "500", "5000", "x")


def who(id_):
    return f"person-{id_}-planted"


def seen_at(id_):
    return dt.datetime(2026, 1, 1, 23, 30, tzinfo=dt.UTC) + dt.timedelta(days=id_)


@dataclass(eq=False)
class File:
    """A landed file. No two files have a row with the same id, so a row in the wrong table is noticed."""

    folder: str
    number: int
    is_archived: bool = False
    is_withdrawn: bool = False

    @property
    def name(self):
        return f"{self.number}.csv"

    @property
    def amounts(self):
        return dict(enumerate(AMOUNTS, start=self.number * len(AMOUNTS)))

    @property
    def content(self):
        rows = [f"{who(id_)},{id_},{amount},{seen_at(id_).isoformat()}" for id_, amount in self.amounts.items()]
        return "\n".join(["who,id,amount,seen_at", *rows])


@dataclass(eq=False)
class Decision:
    """A fix that gives the row with this `id` another `amount`, or else a dismissal. `row_id` is the lake's id."""

    id: int
    row_id: str
    amount: int | None
    # Whether something has happened after which the docs allow the decision to be without its row.
    may_be_lost: bool = False


@dataclass(eq=False)
class Table:
    """A bronze table that loads a `folder`, or a table that keeps the rows of its `input` that are below a `limit`."""

    name: str
    pipeline: str
    kind: str
    folder: str = ""
    input: "Table | None" = None
    limit: int = 100
    column: str = "amount"
    renamed_from: list = field(default_factory=list)
    column_renamed_from: list = field(default_factory=list)
    decisions: list = field(default_factory=list)

    @property
    def lineage(self):
        """The tables that its rows come through, from bronze to the table itself."""
        return [*(self.input.lineage if self.input else []), self]

    def can_read(self, other):
        """Only a recomputed table can read one whose rows change."""
        return self.kind == "recomputed" or other.kind in ("bronze", "incremental")

    def code(self):
        settings = f"name={self.name!r}"
        if self.renamed_from:
            settings += f", renamed_from={self.renamed_from!r}"
        if self.kind == "bronze":
            return f"ma.bronze(source=ma.Files('../landing/{self.folder}'), {settings})"
        if self.kind == "keyed":
            settings += ", keys='id', sequence_by='seen_at'"
        if self.kind == "recomputed":
            settings += ", incremental=False"
        if self.column_renamed_from:
            settings += (
                f", properties={{'medallion.renamedFrom.{self.column}': {','.join(self.column_renamed_from)!r}}}"
            )
        schema = f"who STRING, id INT, {self.column} INT, seen_at TIMESTAMP"
        query = f"lambda rows: rows.select('who', 'id', rows.{self.input.column}.alias({self.column!r}), 'seen_at')"
        table = f"ma.silver(inputs=[{self.input.name!r}], schema={schema!r}, {settings})({query})"
        return f"ma.expect_or_drop('small', '{self.column} < {self.limit}')({table})"


@dataclass
class Rows:
    """Where a table's rows are. `published` has the amount of each id."""

    published: dict = field(default_factory=dict)
    held: list = field(default_factory=list)
    dismissed: list = field(default_factory=list)


class Model:
    """The pipelines `sales` and `staff`, with the files that have landed and the rows that have been erased.

    `staff` reads a table of `sales`. It also has two tables in a second catalog, under names that `sales` uses too.
    """

    def __init__(self):
        north = Table("shop.bronze.north", "sales", "bronze", folder="north")
        south = Table("shop.bronze.south", "sales", "bronze", folder="south")
        orders = Table("shop.silver.orders", "sales", "incremental", input=north, limit=1000)
        report = Table("shop.gold.report", "sales", "recomputed", input=orders)
        bonuses = Table("shop.silver.bonuses", "staff", "incremental", input=orders)
        hr_north = Table("hr.bronze.north", "staff", "bronze", folder="hr")
        hr_orders = Table("hr.silver.orders", "staff", "keyed", input=hr_north)
        # Each table comes after all that it may read.
        self.tables = [north, south, orders, report, bonuses, hr_north, hr_orders]
        self.timezones = {"sales": "UTC", "staff": "UTC"}
        self.files = []
        self.erased = set()

    @property
    def bronze(self):
        return [table for table in self.tables if table.kind == "bronze"]

    @property
    def derived(self):
        return [table for table in self.tables if table.kind != "bronze"]

    def tables_of(self, pipeline):
        return [table for table in self.tables if table.pipeline == pipeline]

    def files_of(self, table):
        return [file for file in self.files if file.folder == table.folder]

    def downstream(self, table):
        """The table, and those whose rows come through it."""
        return [each for each in self.tables if table in each.lineage]

    def code(self, pipeline, *more_tables):
        tables = "".join(f"    {table.code()},\n" for table in [*self.tables_of(pipeline), *more_tables])
        definitions = f"defs = ma.definitions(tables, timezone={self.timezones[pipeline]!r})"
        return f"import medallion_assets as ma\n\ntables = [\n{tables}]\n{definitions}\n"

    def rows(self, table, lost=()):
        """What the table must have once it is up to date. The `lost` decisions apply to no row."""
        if table.kind == "bronze":
            files = [file for file in self.files_of(table) if not file.is_withdrawn]
            return Rows({id_: n for file in files for id_, n in file.amounts.items() if id_ not in self.erased})
        decisions = {decision.id: decision for decision in table.decisions if decision not in lost}
        rows = Rows()
        for id_, amount in sorted(self.rows(table.input, lost).published.items()):
            if id_ in decisions and decisions[id_].amount is None:
                rows.dismissed.append(id_)
            elif id_ in decisions:
                rows.published[id_] = decisions[id_].amount
            elif amount != "x" and int(amount) < table.limit:
                rows.published[id_] = int(amount)
            else:
                rows.held.append(id_)
        return rows

    def allow_lost_decisions(self, table, ids=None):
        """From now on, decisions in the table and downstream may be without their rows: all, or those about `ids`."""
        for each in self.downstream(table):
            for decision in each.decisions:
                decision.may_be_lost |= ids is None or decision.id in ids

    def forget_archived_files(self, table):
        """The bronze table was dropped, so the rows of its archived files are gone for good."""
        for file in self.files_of(table):
            if file.is_archived:
                self.files.remove(file)
                if not file.is_withdrawn:
                    self.allow_lost_decisions(table, file.amounts)

    def start_anew(self, table):
        """The table was dropped and has a new name, so the decisions of the old one, and its withdrawals, are void."""
        self.allow_lost_decisions(table, [decision.id for decision in table.decisions])
        table.decisions.clear()
        self.forget_archived_files(table)
        for file in self.files_of(table):
            file.is_withdrawn = False
