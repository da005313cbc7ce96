import pytest
from pydantic import ValidationError

from hashrec_spark.io.input.settings import InputSettings


def test_sources_select_the_tensor_model():
    settings = InputSettings(sources="user, artist", target="tag")
    assert (settings.is_tensor, settings.names) == (True, ("user", "artist", "tag"))
    assert (InputSettings().is_tensor, InputSettings().names) == (False, ("user", "item"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dataset": "epinions"}, "go together"),
        ({"dataset": "epinions", "path": "p", "interactions": "f"}, "not both"),
        ({"sources": "user,tag", "target": "Tag"}, "different columns"),
        ({"sources": "user,rank"}, "cannot be called"),
        ({"sources": "user,tag", "trust": "f"}, "takes no `trust`"),
        ({"columns": {"usr": "a"}}, "keys of `columns`"),
        ({"commonest": {"tag": 5}}, "`commonest`"),
        ({"genres": "f"}, "source called `genre`"),
        ({"append": True, "core": 5}, "all rows at once"),
        ({"encoding": "klingon"}, "not a known text encoding"),
    ],
)
def test_settings_at_odds_are_refused(given, message):
    with pytest.raises(ValidationError, match=message):
        InputSettings(**given)


def test_a_window_is_a_number_and_a_unit():
    assert InputSettings(window="2 Weeks").window_milliseconds == 14 * 86_400_000
    assert InputSettings(window="").window is None
    for wrong in (365, "365", "0 days", "1.5 days", "a year"):
        with pytest.raises(ValueError, match="such as '365 days'"):
            InputSettings(window=wrong)
