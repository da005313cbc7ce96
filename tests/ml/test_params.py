import inspect
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic.alias_generators import to_camel
from pyspark.ml.recommendation import ALS

from hashrec_spark import DTMF, LHTD
from hashrec_spark.engine.settings import EngineSettings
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


def test_all_unknown_params_are_named_at_once():
    with pytest.raises(TypeError, match=r"usercol. Did you mean userCol\?\n.*solver"):
        DTMF(usercol="a", solver="nnls")


def test_all_that_must_change_is_in_one_message():
    estimator = DTMF(rank=8, factors=8, regParam=-1, coldStartStrategy="zero", candidates=0)
    with pytest.raises(ConfigError) as refusal:
        estimator.fit(None)
    lines = str(refusal.value).splitlines()
    assert [line.split()[0].rstrip(":") for line in lines] == [
        *("regParam", "rank", "coldStartStrategy", "candidates")
    ]


def test_every_param_of_als_is_taken_and_accounted_for():
    names = inspect.signature(ALS.__init__).parameters
    given = {name: own.default for name, own in names.items() if name not in ("self", "seed")}
    estimator = DTMF()
    for name, value in given.items():
        getattr(estimator, f"set{name[0].upper()}{name[1:]}")(value)
    settings, rater, notes = estimator._trained_with()
    assert (settings.factors, settings.relaxed_iterations) == (10, 10)
    assert (settings.ridge_per_like, settings.confidence, settings.objective) == (0.1, 2, "ranking")
    assert (rater.objective, rater.bits) == ("paper", 10)
    assert estimator._engine() == EngineSettings()
    shared = {"userCol", "itemCol", "ratingCol", "coldStartStrategy"}
    assert {name for name in given if name not in " ".join(notes)} == shared


@pytest.mark.parametrize(
    ("params", "predicts_ratings"),
    [
        ({}, False),
        ({"factors": 8}, False),
        ({"maxIter": 5}, True),
        ({"implicitPrefs": False}, True),
        ({"maxIter": 5, "implicitPrefs": True}, False),
        ({"maxIter": 5, "ratingCol": ""}, False),
    ],
)
def test_transform_predicts_ratings_where_als_would(params, predicts_ratings):
    assert (DTMF(**params)._trained_with()[1] is not None) == predicts_ratings


def test_the_paper_objective_keeps_its_own_alpha_and_takes_rank_as_bits():
    estimator = DTMF(objective="paper", alpha=0.5, rank=16, regParam=0.1)
    settings, rater, _ = estimator._trained_with()
    assert (settings.alpha, settings.bits, settings.ridge, rater) == (0.5, 16, 64, None)


def test_a_copy_has_its_own_dataframes():
    frame = SimpleNamespace(sparkSession=None)
    original = DTMF(deny=frame)
    assert not original.copy().setDeny(None)._frames
    assert original._frames == {"deny": frame}
    with pytest.raises(TypeError, match="items must be a Spark DataFrame, not a str"):
        DTMF(items="items.csv")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"trustWeight": -1}, "trustWeight"),
        ({"alpha": 40, "confidence": 3}, "alpha and confidence"),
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
