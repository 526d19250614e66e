"""A pipeline whose rows are fixed, dismissed, withdrawn and erased, beside a plain model of what it must then hold."""

from dataclasses import dataclass, field

from pyspark.sql import functions as F

import medallion_assets as ma
from harness import silver
from medallion_assets.service.maintain import maintain
from medallion_assets.service.recovery import Recovery
from planted import files_with

ROWS = 4


def tables(yard):
    raw = yard.bronze()
    clean = silver(raw, schema="who STRING, id INT, n INT")
    latest = silver(
        clean,
        name="latest",
        transform=lambda rows: rows.withColumn("k", F.col("id") % 3),
        keys="k",
        sequence_by="id",
        properties={"delta.enableChangeDataFeed": "true"},
    )
    return latest, ma.gold(inputs=[clean], name="total")(lambda rows: rows.agg(F.sum("n").alias("n")))


def who(id_):
    return f"person-{id_}-planted"


def content(number):
    """The rows with an odd id break the contract."""
    ids = range(number * ROWS, (number + 1) * ROWS)
    return "\n".join(["who,id,n", *(f"{who(id_)},{id_},{'x' if id_ % 2 else 1}" for id_ in ids)])


def recovery(yard, verb, number):
    """`number` is a row's id, or a delivery's."""
    row, file = {"where": f"who = '{who(number)}'", "reason": "a test"}, {"file": f"{number}.csv"}
    match verb:
        case "fix":
            return Recovery("fix", ["silver.clean"], assignments=["n=100"], **row)
        case "unfix":
            return Recovery("fix", ["silver.clean"], undo=True, **row)
        case "dismiss" | "undismiss":
            return Recovery("dismiss", ["silver.clean"], undo=verb == "undismiss", **row)
        case "erase":
            return Recovery("erase", ["bronze.raw"], **row)
        case "withdraw" | "restore":
            return Recovery("withdraw", ["bronze.raw"], undo=verb == "restore", **file)
        case "replace":
            new = yard.folder / "new.csv"
            if not new.exists():
                new.write_text(content(number + 100))
            return Recovery("withdraw", ["bronze.raw"], replace=str(new), **file)
    return Recovery("full_refresh", [verb])


def act(yard, verb, number=0):
    """Do it to its own table alone. Returns the messages of what failed."""
    run = yard.context(*tables(yard))
    if verb == "land":
        yard.land(f"raw/{number}.csv", content(number))
        outcomes = []
    elif verb == "run":
        outcomes = yard.update(*tables(yard), may_fail=True).values()
    elif verb == "maintain":
        return [result for _, result in maintain(run.pipeline, run.lake) if isinstance(result, str)]
    elif verb.startswith("only "):
        outcomes = [Recovery("refresh", []).apply(run, run.pipeline.nodes[verb.removeprefix("only ")], "")]
    else:
        asked = recovery(yard, verb, number)
        outcomes = [asked.apply(run, run.pipeline.nodes[asked.tables[0]], "")]
    return [outcome.message for outcome in outcomes if outcome.status == "failed"]


@dataclass
class Model:
    deliveries: set = field(default_factory=set)
    fixed: set = field(default_factory=set)
    dismissed: set = field(default_factory=set)
    erased: set = field(default_factory=set)

    @property
    def ids(self):
        return sorted({id_ for n in self.deliveries for id_ in range(n * ROWS, (n + 1) * ROWS)} - self.erased)

    @property
    def held(self):
        return [id_ for id_ in self.ids if id_ % 2 and id_ not in self.fixed | self.dismissed]

    def note(self, verb, number=0):
        gains = {"land": self.deliveries, "restore": self.deliveries, "fix": self.fixed, "dismiss": self.dismissed}
        loses = {
            "withdraw": self.deliveries,
            "replace": self.deliveries,
            "unfix": self.fixed,
            "undismiss": self.dismissed,
        }
        (gains | {"erase": self.erased}).get(verb, set()).add(number)
        loses.get(verb, set()).discard(number)
        if verb == "replace":
            self.deliveries.add(number + 100)
        if verb == "restore":
            self.deliveries.discard(number + 100)

    def audit(self, yard):
        kept = {id_: 100 if id_ % 2 else 1 for id_ in self.ids if id_ % 2 == 0 or id_ in self.fixed}
        assert sorted(map(int, yard.rows("bronze.raw", "id"))) == self.ids
        assert sorted(yard.rows("silver.clean", "id n")) == sorted(kept.items())
        quarantine = yard.rows("silver.clean_quarantine", "id _released_at _dismissed_at")
        assert sorted(int(id_) for id_, released, dismissed in quarantine if not (released or dismissed)) == self.held
        assert sorted(int(id_) for id_, _, dismissed in quarantine if dismissed) == sorted(self.dismissed & {*self.ids})
        assert sorted(yard.rows("silver.latest", "k id")) == sorted({id_ % 3: id_ for id_ in kept}.items())
        assert sorted(yard.rows("silver.latest._changes", "id")) == sorted(kept)
        assert yard.rows("gold.total", "n") == [sum(kept.values()) or None]
        assert not [file for id_ in self.erased for file in files_with(who(id_), yard.lake)]
