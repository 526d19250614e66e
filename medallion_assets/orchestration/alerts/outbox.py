"""Delivering alerts to their targets: services that Apprise reaches by a URL, and the user's callback.

An alert is shortened to the length that the service takes. An alert that a target refuses stays in the "outbox" of the
sensor's cursor, and is tried again for a day. A target that refuses alerts does not keep them from other targets.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import quote

import dagster as dg

from medallion_assets.model.fingerprint import Fingerprint

_GIVE_UP_SECONDS = 24 * 3600
# Dagster stops a tick after a minute, and then saves no cursor.
_TICK_SECONDS = 20
# What is tried when a service refuses a longer body, since a webhook does not state its limit.
_SHORT_BODY = 500


@dataclass(frozen=True)
class Alert:
    """One message, as the `callback` of `ma.Alerts` gets it.

    Attributes:
        title: The message's subject.
        body: What happened. It names tables, rules, files and counts, and has no values from rows.
        run_id: The Dagster run, or `None` for stale tables, which no run reports.
        link: The page in Dagster that shows more.
    """

    title: str
    body: str
    run_id: str | None
    link: str


# Delivers an alert, or returns why it could not.
Target = Callable[[Alert], str | None]


def targets_of(urls: Sequence[str], callback: Callable[[Alert], object] | None) -> dict[str, Target]:
    """Each service and the callback, by a name that is safe to store and to log. A variable may hold several URLs."""
    targets: dict[str, Target] = {}
    for number, url in enumerate(urls, 1):
        services = _services(_value_of(url))
        for place, service in enumerate(services, 1):
            targets[f"URL {number}" if place == 1 else f"URL {number}.{place}"] = service
    if callback:
        targets["the callback"] = partial(_call, callback)
    return targets


def mail_targets(server: str, addresses: Iterable[str]) -> dict[str, Target]:
    """A target for each address, by that address. `server` is an Apprise URL for mail, or a variable that has one."""
    place, _, query = _value_of(server).partition("?")
    settings = [each for each in query.split("&") if each and not each.startswith("to=")]
    urls = {address: f"{place}?{'&'.join([*settings, f'to={quote(address)}'])}" for address in addresses}
    return {address: _services(url)[0] for address, url in urls.items()}


def put(alert: Alert, names: Iterable[str], cursor: dict[str, Any]) -> None:
    """Leave an alert in the cursor's outbox, for the targets with these names."""
    cursor["outbox"] += [[name, asdict(alert)] for name in names]


def send(new: Sequence[Alert], targets: Mapping[str, Target], cursor: dict[str, Any], log: logging.Logger) -> str:
    """Send the alerts that wait in the cursor, and then the new ones. Returns a summary for Dagster's page of ticks.

    The alerts that were not delivered are left in the cursor. A target that refuses one gets no more in this tick.
    """
    queue: list[Any] = [*cursor["outbox"], *([name, asdict(alert)] for alert in new for name in targets)]
    failing_since: dict[str, float] = cursor.get("failing_since", {})
    deadline, delivered = time.monotonic() + _TICK_SECONDS, 0
    untried, refused, since = [], {}, {}
    for name, alert in (entry for entry in queue if entry[0] in targets):
        key = Fingerprint.of(name, repr(alert)).digest
        since[key] = failing_since.get(key, time.time())
        if time.time() - since[key] > _GIVE_UP_SECONDS:
            log.error(f"An alert could not be delivered to {name} for a day, and is given up: {alert['link']}")
        elif name in refused or time.monotonic() > deadline:
            untried.append([name, alert])
        elif problem := _try(targets[name], Alert(**alert)):
            log.warning(f"An alert was not delivered to {name} ({problem}), and will be tried again.")
            refused[name] = [name, alert]
        else:
            delivered += 1
    # A refused alert goes last, in case it is the alert that is at fault.
    cursor["outbox"] = [*untried, *refused.values()]
    waiting = [Fingerprint.of(name, repr(alert)).digest for name, alert in cursor["outbox"]]
    cursor["failing_since"] = {key: since[key] for key in waiting}
    return f"{delivered} delivered, {len(waiting)} waiting."


def _value_of(url: str) -> str:
    return (url.get_value() or "") if isinstance(url, dg.EnvVar) else url


def _try(target: Target, alert: Alert) -> str | None:
    try:
        return target(alert)
    except Exception as error:  # The error's text may quote the URL.
        return type(error).__name__


def _call(callback: Callable[[Alert], object], alert: Alert) -> None:
    callback(alert)


def _services(urls: str) -> list[Target]:
    """A target for each URL in the text. If a URL is missing or wrong, one more target always fails and says so."""
    import apprise

    # Both libraries log the address that they call.
    for name in ("apprise", "urllib3.connectionpool"):
        logging.getLogger(name).disabled = True
    understood = apprise.Apprise()
    are_all_understood = understood.add(urls)
    services: list[Target] = [partial(_notify, service) for service in understood]
    if not (are_all_understood and services):
        services.append(lambda _: "it is not set, or Apprise does not understand it")
    return services


def _notify(service: Any, alert: Alert) -> str | None:
    import apprise

    fitted = _shortened(alert, service.body_maxlen - len(alert.title) - 2)  # Some services put the title in the body.
    for each in dict.fromkeys([fitted, _shortened(fitted, _SHORT_BODY)]):
        if apprise.Apprise(service).notify(
            each.body, each.title, apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT
        ):
            return None
    return "the service did not accept it"


def _shortened(alert: Alert, limit: int) -> Alert:
    """The alert with a body of at most `limit` characters, which still ends in the link."""
    if len(alert.body) <= limit:
        return alert
    ending = f"…\n{alert.link}"
    return replace(alert, body=alert.body[: max(0, limit - len(ending))] + ending)
