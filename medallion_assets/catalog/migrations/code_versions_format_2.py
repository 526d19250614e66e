"""Definitions that release 0.2.0 stored, which do not say which version of the user's code made the rows.

The first run after the upgrade records today's version as the table's *baseline*, and such a definition counts as
having that version. So the upgrade itself neither rebuilds a table nor warns about it.
"""

from dataclasses import replace

from medallion_assets.catalog.layout.state_fields import CODE, Definition, State


def with_baseline(state: State, baseline: str) -> State:
    """The state with a code version in each of its definitions: its own, or else the `baseline`."""

    def completed(definition: Definition) -> Definition:
        return {CODE: baseline} | definition if definition else definition

    progress = replace(
        state.progress,
        definition=completed(state.progress.definition),
        validated_by=[completed(definition) for definition in state.progress.validated_by],
    )
    return replace(state, progress=progress)
