"""Quartz cron expressions, by the times at which Dagster's scheduler would start a run."""

import datetime as dt
import itertools

import pytest
from dagster._utils.schedules import schedule_execution_time_iterator

from medallion_assets.frontends.lakeflow.jobs.quartz import schedule_of
from medallion_quality.errors import DefinitionError

# A Thursday.
START = dt.datetime(2026, 1, 1, 0, 0, 1, tzinfo=dt.UTC)


def first_times(expression):
    schedule = schedule_of(expression, "UTC")
    ticks = itertools.islice(schedule_execution_time_iterator(START.timestamp(), schedule.cron, "UTC"), 3)
    return ", ".join(f"{tick:%a %d %b %H:%M}:{schedule.second:02}" for tick in ticks)


@pytest.mark.parametrize(
    ("expression", "times"),
    [
        ("44 37 8 * * ?", "Thu 01 Jan 08:37:44, Fri 02 Jan 08:37:44, Sat 03 Jan 08:37:44"),
        ("0 0 6 ? * 1", "Sun 04 Jan 06:00:00, Sun 11 Jan 06:00:00, Sun 18 Jan 06:00:00"),
        ("0 0 6 ? * 2-6", "Thu 01 Jan 06:00:00, Fri 02 Jan 06:00:00, Mon 05 Jan 06:00:00"),
        ("0 0 6 ? * sat-mon", "Sat 03 Jan 06:00:00, Sun 04 Jan 06:00:00, Mon 05 Jan 06:00:00"),
        ("0 0 6 ? * */3", "Sat 03 Jan 06:00:00, Sun 04 Jan 06:00:00, Wed 07 Jan 06:00:00"),
        ("0 25/20 * * * ? *", "Thu 01 Jan 00:25:00, Thu 01 Jan 00:45:00, Thu 01 Jan 01:25:00"),
        ("0 0 23-1 * * ?", "Thu 01 Jan 01:00:00, Thu 01 Jan 23:00:00, Fri 02 Jan 00:00:00"),
        ("0 0 6 1/15 * ?", "Thu 01 Jan 06:00:00, Fri 16 Jan 06:00:00, Sat 31 Jan 06:00:00"),
        ("0 0 6 2 MAR,JUL-AUG ?", "Mon 02 Mar 06:00:00, Thu 02 Jul 06:00:00, Sun 02 Aug 06:00:00"),
        ("0 0 6 L * ?", "Sat 31 Jan 06:00:00, Sat 28 Feb 06:00:00, Tue 31 Mar 06:00:00"),
        ("0 0 6 ? * 6L", "Fri 30 Jan 06:00:00, Fri 27 Feb 06:00:00, Fri 27 Mar 06:00:00"),
        ("0 0 6 ? * 1L", "Sun 25 Jan 06:00:00, Sun 22 Feb 06:00:00, Sun 29 Mar 06:00:00"),
        ("0 0 6 ? * L", "Sat 03 Jan 06:00:00, Sat 10 Jan 06:00:00, Sat 17 Jan 06:00:00"),
        ("0 0 6 ? * SUN#1", "Sun 04 Jan 06:00:00, Sun 01 Feb 06:00:00, Sun 01 Mar 06:00:00"),
        ("0 0 6 ? * 6#5", "Fri 30 Jan 06:00:00, Fri 29 May 06:00:00, Fri 31 Jul 06:00:00"),
    ],
)
def test_an_expression_has_quartzs_times(expression, times):
    assert first_times(expression) == times


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        ("0 6 * * *", "six or seven fields"),
        ("0/30 * * * * ?", "'0/30' ask for several runs in a minute"),
        ("0 0 6 15W * ?", "'15W' is not supported as the day of the month"),
        ("0 0 6 L-2 * ?", "'L' is not supported as the day of the month"),
        ("0 0 6 ? * 0", "'0' is not supported as the day of the week"),
        ("0 0 6 1 * MON", "has to be ?"),
        ("0 0/0 6 * * ?", "the step in '0/0'"),
        ("0 0 6 30 FEB ?", "has no day 30"),
    ],
)
def test_what_cannot_be_followed_exactly_is_refused_by_name(expression, named):
    with pytest.raises(DefinitionError) as refusal:
        schedule_of(expression, "UTC")
    assert named in str(refusal.value)
