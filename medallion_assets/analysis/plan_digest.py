"""A digest of a query's plan, which is the same in every process that builds the same query.

A printed plan is not exact enough for this: it shows `isin("a,b")` as it shows `isin("a", "b")`. So the digest is taken
of the message that a Spark Connect client sends, or on classic Spark of the analysed plan as JSON.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from medallion_assets.model.fingerprint import Fingerprint
from medallion_quality.pyspark_internals import ClassicPlan, is_classic

# Names with a random part: those of the temporary views that we make for SQL, and those that PySpark makes.
_RANDOM_NAME = re.compile(r"(?:__ma_|_pyspark_(?:connect_temp_view_)?)[0-9a-f]{32}")
# The classes of a classic plan's nodes. Catalyst's own show all that they do, but for those that hold code or rows.
_CLASS = re.compile(r'"class":"([\w.$]+)"')
_SHOWN_CLASS = re.compile(r"org\.apache\.spark\.sql\.catalyst\.(?!.*(Python|Pandas|Arrow|UDF|UDTF|LocalRelation))")
# The fields of a Spark Connect plan that hold pickled code, or name something that the server holds.
_HIDING_FIELDS = {"command", "payload", "read", "sql", "catalog", "cached_local_relation", "cached_remote_relation"}


@dataclass(frozen=True)
class PlanDigest:
    """The digest of a plan. It is stored in a sidecar file, to tell later whether a table's query has changed.

    The plan `is_complete` if it shows everything that decides its rows. A plan that calls a Python UDF does not,
    because the UDF's code can change while the plan stays the same.
    """

    digest: str
    is_complete: bool


def plan_digest(spark: SparkSession, build: Callable[[], DataFrame]) -> PlanDigest:
    """Return the digest of the DataFrame that `build` returns. No row is read."""
    if is_classic(spark):
        return _of_classic(build())
    from medallion_quality import connect_internals  # Spark Connect is slow to import.

    recorder = _CommandRecorder()
    with connect_internals.hooked(spark, recorder):
        frame = build()
    commands = recorder.commands
    speller = _MessageSpeller()
    views = [command.create_dataframe_view for command in commands if command.HasField("create_dataframe_view")]
    for message in [*views, connect_internals.relation_of(spark, frame)]:
        speller.add(message)
    text = _renumbered(_RANDOM_NAME, " ".join(speller.words))
    # A command may have registered a UDF, which the plan then calls by its name alone.
    return PlanDigest(Fingerprint.of(text).digest, speller.is_complete and not commands)


def _of_classic(frame: DataFrame) -> PlanDigest:
    """Return the digest on classic Spark, of the plan both as JSON and as printed.

    The JSON has each literal's exact value and type, but leaves out some settings that the printed plan has.
    """
    plan = ClassicPlan(frame)
    as_json = _renumbered(re.compile(r'"id":\d+,"jvmId":"[\w-]+"|"(?:id|cteId)":\d+'), plan.as_json())
    printed = _renumbered(re.compile(r"#\d+|(?<=CTERelation[DR]ef )\d+"), plan.printed())
    is_complete = all(_SHOWN_CLASS.match(name) for name in _CLASS.findall(as_json))
    text = as_json + printed
    if variables := set(re.findall(r"lambda ([xyz]_\d+)<", printed)):  # PySpark numbers them with a counter.
        text = _renumbered(re.compile(rf"\b(?:{'|'.join(variables)})\b"), text)
    return PlanDigest(Fingerprint.of(_renumbered(_RANDOM_NAME, text)).digest, is_complete)


def _renumbered(pattern: re.Pattern[str], text: str) -> str:
    """Number the ids that match `pattern` in the order of their first use: `#71 + #9 + #71` gives `<0> + <1> + <0>`."""
    numbers: dict[str, int] = {}
    return pattern.sub(lambda found: f"<{numbers.setdefault(found[0], len(numbers))}>", text)


class _MessageSpeller:
    """Spells out protobuf messages as `words`, without source locations and with their ids renumbered.

    `is_complete` turns false when a message has a field that hides code or data.
    """

    def __init__(self) -> None:
        self.words: list[str] = []
        self.is_complete = True
        self._numbers: dict[object, int] = {}

    def add(self, message: Any) -> None:
        is_lambda_variable = message.DESCRIPTOR.name == "UnresolvedNamedLambdaVariable"
        for field, content in message.ListFields():
            if field.name in _HIDING_FIELDS:
                self.is_complete = False
            if field.name in ("origin", "command"):  # A source location, or a pickled UDF, which has line numbers too.
                continue
            self.words.append(f"{field.name}(")
            for value in _values(content):
                if hasattr(value, "ListFields"):
                    self.add(value)
                elif field.name.endswith("plan_id") or is_lambda_variable:
                    self.words.append(str(self._numbers.setdefault(value, len(self._numbers))))
                else:
                    self.words.append(ascii(value))
                self.words.append(",")
            self.words.append(")")


def _values(content: Any) -> list[Any]:
    """The values of a field, which may be single, repeated or a map."""
    if hasattr(content, "ListFields") or isinstance(content, str | bytes | int | float):
        return [content]
    if hasattr(content, "keys"):
        return [each for key in sorted(content) for each in (key, content[key])]
    return list(content)


class _CommandRecorder:
    """A hook of a Spark Connect session, which keeps each command that it sends, such as to make a temporary view."""

    def __init__(self) -> None:
        self.commands: list[Any] = []

    def on_execute_plan(self, request: Any) -> Any:
        if request.plan.HasField("command"):
            self.commands.append(request.plan.command)
        return request
