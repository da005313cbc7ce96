from datetime import UTC, datetime, timedelta

from hashrec_spark.api import health, reporting
from hashrec_spark.api.samples import Sample
from hashrec_spark.api.showing import as_text

NASTY = "<script>alert(1)</script>\x1b[2J\n{{ 7*7 }}"
SAMPLE = Sample(
    NASTY,
    12,
    [("item", "title"), ("1", NASTY)],
    [("rank", "item", "reason"), ("1", "2", "next"), ("2", "3", "popular")],
)


def test_a_title_cannot_move_the_cursor_and_a_narrow_terminal_gets_one_column():
    wide, narrow = as_text(SAMPLE, 200), as_text(SAMPLE, 60)
    assert wide.replace("\n", "").isprintable()
    assert (len(wide.splitlines()), len(narrow.splitlines())) == (5, 9)
    assert max(map(len, narrow.splitlines())) <= 60


def test_the_page_keeps_text_as_text_and_takes_runs_that_measured_no_accuracy():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    row = dict.fromkeys(health._COUNTS, 1) | dict.fromkeys(health._SHARES)
    rows = [row | {"time": start + timedelta(days=n), "coverage": 0.5} for n in range(2)]
    html = reporting.page("shop", {}, rows, {}, [SAMPLE])
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == html.count("{{ 7*7 }}") == 2
    assert "Accuracy" not in html
    assert "2026-01-02 00:00" in html


def test_lists_that_were_published_without_reasons_are_shown_with_them(first_night, capsys):
    first_night("show", "--user", "7.0")
    lines = capsys.readouterr().out.splitlines()
    shown = [line.partition("|")[2].split() for line in lines[3:]]
    own = first_night.lists[first_night.lists.user.astype(str) == "7"]
    assert [cells[1] for cells in shown] == own.item.astype(str).tolist()
    assert not {cells[2] for cells in shown} & {"model"}
