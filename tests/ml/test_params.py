import subprocess
import sys

import numpy as np
import pytest
from pydantic.alias_generators import to_camel

from hashrec_spark import DTMF, LHTD
from hashrec_spark.errors import ConfigError
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings


@pytest.mark.parametrize(("kind", "settings"), [(DTMF, DTMFSettings), (LHTD, LHTDSettings)])
def test_every_model_setting_is_a_documented_param_with_the_same_default(kind, settings):
    estimator = kind()
    for key, value in settings():
        param = estimator.getParam(to_camel(key))
        assert param.doc
        assert estimator.getOrDefault(param) == value


def test_defaults_follow_the_objective():
    assert DTMF(objective="paper").getBits() == DTMFSettings(objective="paper").bits
    assert DTMF().setObjective("paper").setBits(16).getBits() == 16


def test_values_are_taken_as_als_takes_them():
    estimator = DTMF(seed=-(2**40) - 5, coldStartStrategy="DROP", bits=np.int64(64))
    assert 0 <= estimator.getSeed() < 2**31
    assert estimator.getColdStartStrategy() == "drop"
    assert type(estimator.getOrDefault("bits")) is int


@pytest.mark.parametrize(
    ("param", "hint"),
    [("rank", "factors"), ("maxIter", "relaxedIterations"), ("usercol", "userCol")],
)
def test_an_unknown_param_names_its_counterpart(param, hint):
    with pytest.raises(TypeError, match=hint):
        DTMF(**{param: 1})


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"trustWeight": -1}, "trustWeight"),
        ({"alpha": 40}, "confidence"),
        ({"candidates": 0}, "candidates"),
        ({"coldStartStrategy": "zero"}, "coldStartStrategy"),
        ({"itemCol": "USER"}, "must differ"),
    ],
)
def test_a_bad_value_is_refused_before_the_rows_are_touched(params, message):
    with pytest.raises(ConfigError, match=message):
        DTMF(**params).fit(None)


def test_the_package_and_the_command_load_neither_spark_nor_numba():
    code = "import sys, hashrec_spark.cli; sys.exit(bool({'pyspark', 'numba'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)
