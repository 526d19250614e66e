"""Which of a pipeline's streaming tables can be updated from new rows alone.

Any other streaming table is recomputed in full, like a materialized view of its query. Whether one query is incremental
has been decided by `analysis`. This module adds what depends on the other tables of the pipeline.
"""

from collections.abc import Iterator, Mapping, Sequence

from medallion_assets.frontends.lakeflow.project.declarations import Body, Dataset, FlowInto, Reference
from medallion_assets.model.bundles.bundle import Bundle
from medallion_assets.model.events.names import is_known_log

_ON_CHANGE_OPTIONS = {"skip": "skipChangeCommits", "reread": "ignoreChanges", "skip_deletes": "ignoreDeletes"}


class StreamingTables:
    """`datasets` are the pipeline's tables and views by name. `flows` has the flows of each, its own query included.

    `bundles` has the pipeline's bundle, if it has one.
    """

    def __init__(
        self, datasets: Mapping[str, Dataset], flows: Mapping[str, Sequence[FlowInto]], bundles: Sequence[Bundle]
    ) -> None:
        self._datasets, self._flows, self._bundles = datasets, flows, bundles
        self._reasons: dict[str, str | None] = {}

    def why_recomputed(self, name: str) -> str | None:
        """Return why this streaming table or view has to be recomputed in full, or None if new rows are enough."""
        if name not in self._reasons:
            self._reasons[name] = None  # This ends the recursion in a cycle of tables, which the pipeline refuses.
            bodies = [flow.body for flow in self._flows[name] if not flow.once]
            self._reasons[name] = next(filter(None, map(self._why_not_incremental, bodies)), None)
        return self._reasons[name]

    def unusable_options(self, name: str) -> Iterator[tuple[Reference, str]]:
        """Yield each stream of this table whose options cannot do what they say, with the message for the user.

        They are about a table's commits. A table that is recomputed reads no commits, but only the present rows.
        """
        for flow in self._flows[name]:
            is_incremental = self._datasets[name].kind == "streaming" and not flow.once
            because = self.why_recomputed(name) if is_incremental else "it runs once or is a materialized view"
            for read, is_stream in self._tables_read(flow.body, not because, within=()):
                option = self._option_that_matters(read) if read.stream else None
                if option and not is_stream:
                    why = because or "it reads a view in full"
                    advice = "Keep that stream in a streaming table of its own, and read that table."
                    yield (
                        read,
                        f"{option} is not supported for {name}, which reads all rows because {why}. {advice}",
                    )
                elif option and not read.options.change_feed and self._is_replaced_by_each_update(read.name):
                    yield read, f"{option} is not supported on {read.name}, which each update replaces. Remove it."

    def _option_that_matters(self, read: Reference) -> str | None:
        """The name of an option by which the stream gives other rows than its table has now."""
        if read.options.change_feed:
            return "readChangeFeed"
        if read.options.start is not None:
            return "startingVersion" if isinstance(read.options.start, int | str) else "startingTimestamp"
        source = self._datasets.get(read.name or "")
        only_appends = source and source.kind == "streaming" and self._how_rows_change(source.name) != "keyed"
        return None if only_appends else _ON_CHANGE_OPTIONS.get(read.options.on_change)

    def _is_replaced_by_each_update(self, name: str | None) -> bool:
        source = self._datasets.get(name or "")
        return source is not None and (source.kind == "materialized" or bool(self.why_recomputed(source.name)))

    def _why_not_incremental(self, body: Body) -> str | None:
        if body.not_incremental_because:
            return f"it {body.not_incremental_because}"
        for stream in body.streams:
            if stream.name and is_known_log(stream.name, self._bundles):
                return "it streams from an event log, which is derived anew for each read"
            how = self._how_rows_change(stream.name) if stream.name and stream.name in self._datasets else None
            if how and not (stream.options.change_feed or (stream.options.allows_changes and how == "keyed")):
                return f"it streams from {stream.name}, which is {how}"
        reads = list(self._tables_read(body, is_streamed=True, within=()))
        streams = {read.name for read, is_stream in reads if is_stream}
        both = [read.name for read, is_stream in reads if not is_stream and read.name and read.name in streams]
        return f"it reads {both[0]} both as a stream and as a static input" if both else None

    def _how_rows_change(self, name: str) -> str | None:
        """Return "keyed" or "recomputed" if rows of this table or view can change. None if rows are only added."""
        flows, kind = self._flows[name], self._datasets[name].kind
        if any(flow.versions for flow in flows):
            return "keyed"
        is_static_view = kind == "view" and not any(flow.body.streams for flow in flows)
        if kind == "materialized" or is_static_view or self.why_recomputed(name):
            return "recomputed"
        return None

    def _tables_read(self, body: Body, is_streamed: bool, within: tuple[str, ...]) -> Iterator[tuple[Reference, bool]]:
        """Yield each read of a table or of files that the body makes, also through views, and whether it streams.

        The body may be that of a view. `is_streamed` says whether the view is itself read as a stream, and `within`
        has the views that the recursion is in.
        """
        for reference in body.references:
            name, is_stream = reference.name, is_streamed and reference.stream
            if name in within:
                continue
            if name is None or name not in self._datasets or self._datasets[name].kind != "view":
                yield reference, is_stream
                continue
            for flow in self._flows[name]:
                yield from self._tables_read(flow.body, is_stream, (*within, name))
