"""A template sees the day in UTC, or the one that the request pins, and no time of day."""

import pytest
from template_oracle import NOW, ours

TEMPLATE = "{{ strftime_now('%a %d %B %Y %H:%M:%S %s') }}{{ messages[0].content }}"


def render(now=NOW, **variables):
    chat = {"messages": [{"role": "user", "content": "."}], "chat_template_kwargs": variables}
    return ours([{"template": TEMPLATE, "chat": chat, "now": now}])[0]


@pytest.mark.parametrize("zone", ["EAST-14", "WEST+12"])
def test_neither_the_zone_nor_the_hour_changes_the_prompt(monkeypatch, zone):
    monkeypatch.setenv("TZ", zone)
    midnight = 1709596800
    for now in (midnight, midnight + 86399):
        assert render(now)["text"] == f"Tue 05 March 2024 00:00:00 {midnight}."
    assert render(midnight - 1)["text"].startswith("Mon 04 March")
    assert render(today="2000-02-29")["text"] == "Tue 29 February 2000 00:00:00 951782400."


@pytest.mark.parametrize("today", ["2025-02-30", "31 Jan 2025", "2025-01-31T10:00", 20250131])
def test_a_pin_that_is_no_date_is_refused(today):
    assert "'today' must be a date" in render(today=today)["error"]
