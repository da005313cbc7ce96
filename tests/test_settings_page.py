import re

from docs import settings


def test_the_settings_page_is_current():
    assert settings.PAGE.read_text("utf-8") == settings.page(), "run: python docs/settings.py"


def test_every_setting_is_explained():
    assert not re.findall(r"(?m)^`(\w+)` .*\| $", settings.page())
