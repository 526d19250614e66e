"""Which streaming tables can be kept by new rows alone. Any other is kept as the materialized view of its query."""

from collections.abc import Iterator, Mapping, Sequence

from medallion_assets.frontends.lakeflow.project.declarations import Body, Dataset, FlowInto


class Streaming:
    """`flows` has all flows of each dataset, its own among them."""

    def __init__(self, datasets: Mapping[str, Dataset], flows: Mapping[str, Sequence[FlowInto]]) -> None:
        self._datasets, self._flows = datasets, flows
        self._reasons: dict[str, str | None] = {}

    def whole_because(self, name: str) -> str | None:
        """Why a streaming table or a view has to be computed from whole inputs, if it has."""
        if name not in self._reasons:
            self._reasons[name] = None  # For a circle, which the pipeline refuses.
            bodies = [flow.body for flow in self._flows[name] if not flow.once]
            self._reasons[name] = next(filter(None, map(self._of_body, bodies)), None)
        return self._reasons[name]

    def _of_body(self, body: Body) -> str | None:
        if body.whole_because:
            return f"it {body.whole_because}"
        for stream in body.streams:
            if stream.name and stream.name in self._datasets and (what := self._changes_its_rows(stream.name)):
                return f"it streams from {stream.name}, which is {what}"
        reads = list(self._tables_read(body, True, ()))
        streamed = {name for name, is_stream in reads if is_stream}
        both = [name for name, is_stream in reads if not is_stream and name in streamed]
        return f"it reads {both[0]} both as a stream and whole" if both else None

    def _changes_its_rows(self, name: str) -> str | None:
        flows, kind = self._flows[name], self._datasets[name].kind
        if any(flow.versions for flow in flows):
            return "keyed"
        if kind == "materialized" or (kind == "view" and not any(flow.body.streams for flow in flows)):
            return "recomputed"
        return "recomputed" if self.whole_because(name) else None

    def _tables_read(self, body: Body, streaming: bool, within: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
        """Each table that it reads, also through views, and whether as a stream."""
        for reference in body.references:
            name, is_stream = reference.name, streaming and reference.stream
            if name is None or name in within:
                continue
            if name not in self._datasets or self._datasets[name].kind != "view":
                yield name, is_stream
                continue
            for flow in self._flows[name]:
                yield from self._tables_read(flow.body, is_stream, (*within, name))
