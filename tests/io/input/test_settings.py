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
