"""Reads what starts a job: its `schedule`, its `trigger` or `continuous`."""

from medallion_assets.frontends.lakeflow.jobs import quartz, values
from medallion_assets.frontends.lakeflow.jobs.values import Settings
from medallion_assets.frontends.lakeflow.project.paths import Paths
from medallion_assets.model.bundles.bundle import Bundle
from medallion_assets.model.bundles.triggers import (
    TRIGGER_SETTINGS,
    FileArrival,
    Periodic,
    RefusedTrigger,
    Schedule,
    TableUpdate,
    Trigger,
    Waits,
    When,
)
from medallion_quality.errors import DefinitionError
from medallion_quality.time_zones import is_known_zone

_SECONDS_IN = {"HOURS": 3600, "DAYS": 24 * 3600, "WEEKS": 7 * 24 * 3600}
# A continuous job whose tasks have to end, as when one waits for another, is started again this often.
_CONTINUOUS_SECONDS = 60


def triggers_of(bundle: Bundle, job_key: str) -> tuple[Trigger, ...]:
    """The job's triggers. One that is wrong or not supported is kept as refused, so that the job can still be run."""
    job, triggers = bundle.jobs[job_key], []
    for name in TRIGGER_SETTINGS:
        if job.get(name) is None:
            continue
        is_paused = False
        try:
            settings = values.mapping(job[name], name)
            is_paused = values.choice(settings, "pause_status", ["UNPAUSED", "PAUSED"]) == "PAUSED"
            when = _when(name, settings, bundle)
        except DefinitionError as error:
            place = bundle.place_of("resources", "jobs", job_key, name)
            when = RefusedTrigger(f"{place}: the job {job_key} is not started by its {name}: {error}")
        triggers.append(Trigger(name, when, is_paused))
    return tuple(triggers)


def _when(name: str, settings: Settings, bundle: Bundle) -> When:
    if name == "schedule":
        return _schedule(settings)
    if name == "continuous":
        return Periodic(_CONTINUOUS_SECONDS)
    kinds = [key for key in settings if key != "pause_status"]
    if kinds == ["periodic"]:
        periodic = values.mapping(settings["periodic"], "periodic")
        for key in ("interval", "unit"):
            values.text(periodic, key)  # Neither has a default.
        unit = values.choice(periodic, "unit", [*_SECONDS_IN])
        return Periodic(values.whole_number(periodic, "interval", 1, least=1) * _SECONDS_IN[unit])
    if kinds == ["file_arrival"]:
        arrival = values.mapping(settings["file_arrival"], "file_arrival")
        url = values.text(arrival, "url")
        if "*" in url or "?" in url:
            raise DefinitionError(f"url takes a folder with no wildcard, and is {url}.")
        return FileArrival(Paths(bundle.file.parent, bundle.paths).locate(url), _waits(arrival))
    if kinds == ["table_update"]:
        update = values.mapping(settings["table_update"], "table_update")
        tables = tuple(str(name).replace("`", "").lower() for name in values.items(update, "table_names"))
        if not tables:
            raise DefinitionError("table_names is missing.")
        needs_all = values.choice(update, "condition", ["ANY_UPDATED", "ALL_UPDATED"]) == "ALL_UPDATED"
        return TableUpdate(tables, needs_all, _waits(update))
    raise DefinitionError(f"it takes one of periodic, file_arrival and table_update, and has {kinds}.")


def _schedule(settings: Settings) -> Schedule:
    expression, timezone = values.text(settings, "quartz_cron_expression"), values.text(settings, "timezone_id")
    if not is_known_zone(timezone):
        raise DefinitionError(f"timezone_id {timezone!r} is unknown. Use a name such as Europe/Oslo.")
    try:
        return quartz.schedule_of(expression, timezone)
    except DefinitionError as error:
        raise DefinitionError(f"in {expression!r}, {error}. Change the expression.") from None


def _waits(settings: Settings) -> Waits:
    return Waits(
        between_runs=values.whole_number(settings, "min_time_between_triggers_seconds", 0),
        after_last_change=values.whole_number(settings, "wait_after_last_change_seconds", 0),
    )
