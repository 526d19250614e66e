"""Delivery to services that are down or refuse long messages, on loopback."""

import email
import http.server
import json
import logging
import threading
import time
from types import SimpleNamespace

import dagster as dg
import pytest
from aiosmtpd.controller import Controller

from medallion_assets.orchestration.alerts import outbox
from processes import free_port

LINK = "http://127.0.0.1:3000/runs/1"


@pytest.fixture
def hook():
    """A webhook that refuses a message of over 1,000 characters, and one that says "poison"."""
    received = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
            is_accepted = len(body) <= 1000 and "poison" not in body
            received.extend([body] if is_accepted else [])
            self.send_response(200 if is_accepted else 400)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Hook)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield SimpleNamespace(url=f"json://127.0.0.1:{server.server_port}/", received=received)
    server.shutdown()


def tick(targets, cursor, *bodies):
    new = [outbox.Alert("title", body, None, LINK) for body in bodies]
    cursor.setdefault("outbox", [])
    summary = outbox.send(new, targets, cursor, logging.getLogger(__name__))
    cursor.update(json.loads(json.dumps(cursor)))
    return summary


def test_a_body_that_is_too_long_is_cut_and_keeps_its_link(hook):
    tick(outbox.targets_of([hook.url], None), {}, "x" * 5000)
    assert [(len(body), body.endswith(LINK)) for body in hook.received] == [(500, True)]


def test_a_refused_alert_does_not_block_later_ones(hook):
    targets, cursor = outbox.targets_of([hook.url], None), {}
    tick(targets, cursor, "poison", "second")
    assert tick(targets, cursor, "third") == "1 delivered, 2 waiting."
    tick(targets, cursor)
    assert hook.received == ["second", "third"]


def test_a_dead_url_does_not_repeat_the_alert_for_another_in_its_variable(hook, monkeypatch):
    monkeypatch.setenv("URLS", f"json://127.0.0.1:{free_port()}/ {hook.url}")
    targets, cursor = outbox.targets_of([dg.EnvVar("URLS")], None), {}
    tick(targets, cursor, "once")
    assert tick(targets, cursor) == "0 delivered, 1 waiting."
    assert hook.received == ["once"]


def test_an_alert_is_given_up_after_a_day(hook, monkeypatch):
    targets, cursor = outbox.targets_of([hook.url], None), {}
    tick(targets, cursor, "poison")
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert tick(targets, cursor) == "0 delivered, 0 waiting."


def test_a_tick_leaves_what_it_has_no_time_for(monkeypatch):
    monkeypatch.setattr(outbox, "_TICK_SECONDS", 0.5)
    targets = outbox.targets_of([], lambda _: time.sleep(0.6))
    assert tick(targets, {}, "first", "second") == "1 delivered, 1 waiting."


def test_mail_waits_for_its_server_and_is_sent_once():
    received = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(email.message_from_bytes(envelope.content))
            return "250 OK"

    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
    url = f"mailto://127.0.0.1:{server.port}?from=lake@example.com&to=team@example.com"
    targets, cursor = outbox.targets_of([url], None), {}
    assert tick(targets, cursor, "<b>rule</b> failed") == "0 delivered, 1 waiting."
    server.start()
    try:
        tick(targets, cursor)
        tick(targets, cursor)
    finally:
        server.stop()
    (mail,) = received
    assert mail["Subject"] == "title"
    assert mail.get_content_type() == "text/plain"
    assert mail.get_payload(decode=True).strip() == b"<b>rule</b> failed"
