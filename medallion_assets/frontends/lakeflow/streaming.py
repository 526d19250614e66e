"""Which of a pipeline's streaming tables can be updated from new rows alone.

Any other streaming table is recomputed in full, like a materialized view of its query. Whether one query is incremental
has been decided by `analysis`. This module adds what depends on the other tables of the pipeline.
"""

from collections.abc import Iterator, Mapping, Sequence

from medallion_assets.frontends.lakeflow.project.declarations import Body, Dataset, FlowInto


class StreamingTables:
    """`datasets` are the pipeline's tables and views by name. `flows` has the flows of each, its own query included."""

    def __init__(self, datasets: Mapping[str, Dataset], flows: Mapping[str, Sequence[FlowInto]]) -> None:
        self._datasets, self._flows = datasets, flows
        self._reasons: dict[str, str | None] = {}

    def why_recomputed(self, name: str) -> str | None:
        """Return why this streaming table or view has to be recomputed in full, or None if new rows are enough."""
        if name not in self._reasons:
            self._reasons[name] = None  # This ends the recursion in a cycle of tables, which the pipeline refuses.
            bodies = [flow.body for flow in self._flows[name] if not flow.once]
            self._reasons[name] = next(filter(None, map(self._why_not_incremental, bodies)), None)
        return self._reasons[name]

    def _why_not_incremental(self, body: Body) -> str | None:
        if body.not_incremental_because:
            return f"it {body.not_incremental_because}"
        for stream in body.streams:
            if stream.name and stream.name in self._datasets and (how := self._how_rows_change(stream.name)):
                return f"it streams from {stream.name}, which is {how}"
        reads = list(self._tables_read(body, is_streamed=True, within=()))
        streams = {name for name, is_stream in reads if is_stream}
        both = [name for name, is_stream in reads if not is_stream and name in streams]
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

    def _tables_read(self, body: Body, is_streamed: bool, within: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
        """Yield each table that the body reads, also through views, and whether that table is read as a stream.

        The body may be that of a view. `is_streamed` says whether the view is itself read as a stream, and `within`
        has the views that the recursion is in.
        """
        for reference in body.references:
            name, is_stream = reference.name, is_streamed and reference.stream
            if name is None or name in within:
                continue
            if name not in self._datasets or self._datasets[name].kind != "view":
                yield name, is_stream
                continue
            for flow in self._flows[name]:
                yield from self._tables_read(flow.body, is_stream, (*within, name))
