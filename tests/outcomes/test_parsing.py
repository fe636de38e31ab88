"""Labels, events and numbers as users write them."""

import numpy as np
import pandas as pd
import pytest

import genesel as gs
from genesel.outcomes.labels import encode_labels

TIME = np.arange(1.0, 13)
EVENT = np.arange(12) % 2


@pytest.mark.parametrize(
    "words",
    [
        (0, 1), (0.0, 1.0), (False, True), ("0", "1.0"), ("FALSE", "TRUE"), ("no", " Yes "), ("N", "Y"),
        ("Alive", "Dead"), ("0:LIVING", "1:DECEASED"), ("1:alive", "2:dead"), ("censored", "event"),
        ("DiseaseFree", "Recurred/Progressed"), ("0:DiseaseFree", "1:Recurred"), ("no_relapse", "relapse"),
        ("Progression-free", "Progression"), ("No event", "Event"), ("event-free", "event"), ("NED", "DOD"),
        ("0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"), ("non-recurrent", "recurrent"),
        ("Survived", "Died"), ("did not relapse", "relapsed"), ("relapse: no", "relapse: yes"),
        ("death=0", "death=1"), ("status: alive", "status: dead"), ("relapse-", "relapse+"),
        ("metastasis negative", "metastasis positive"),
    ],
)  # fmt: skip
def test_events_are_parsed(words):
    assert gs.Survival(TIME.astype(str), [words[code] for code in EVENT]).event.tolist() == EVENT.tolist()


@pytest.mark.parametrize(
    ("event", "positive"),
    [
        (EVENT + 1, "2"),
        (np.where(EVENT, "A", "B"), "a"),
        (np.where(EVENT, 1, np.arange(12) % 4), 1),
        (np.where(EVENT, "dead of disease", "dead of other causes"), ["dead of disease"]),
        (pd.Series(1 - EVENT, name="Censored"), 0),
        (pd.Series(1 - EVENT, name="is_alive"), 0),
        (np.where(EVENT, "alive: no", "alive: yes"), "alive: no"),
        (np.where(EVENT, "early relapse", "late relapse"), "early relapse"),
    ],
)
def test_ambiguous_events_need_positive(event, positive):
    with pytest.raises(gs.InputError, match=r"ambiguous.*`positive="):
        gs.Survival(TIME, event)
    assert gs.Survival(TIME, event, positive=positive).event.tolist() == EVENT.tolist()


@pytest.mark.parametrize(
    ("make_outcome", "message"),
    [
        (lambda: gs.Survival(TIME - 2, EVENT), "negative for the samples 0"),
        (lambda: gs.Survival(TIME, TIME < 3), "At least 5 events"),
        (lambda: gs.Survival(TIME, EVENT[1:]), "12 values, but event has 11"),
        (lambda: gs.Survival(TIME * 0, EVENT), "constant"),
        (lambda: gs.Survival(TIME, EVENT, positive="dead"), "not a value"),
        (lambda: gs.Survival(TIME, EVENT, horizon=-1), "horizon"),
        (lambda: gs.Survival(TIME, [*EVENT[1:], "[Not Available]"]), "event is missing for the samples 11"),
        (lambda: gs.Survival(pd.Series(TIME), pd.Series(EVENT, TIME)), "same sample ids"),
        (lambda: gs.Continuous([1, None, 3]), "missing for the samples 1"),
        (lambda: gs.Continuous(["1 g", "3 mg"]), "one unit"),
        (lambda: gs.Continuous([1, np.inf]), "finite"),
        (lambda: gs.Continuous([2, 2, 2]), "constant"),
        (lambda: gs.Continuous(np.eye(3)), "one value for each sample"),
        (lambda: encode_labels(pd.Series(TIME / 7)), "`continuous=`"),
        (lambda: encode_labels(pd.Series(list("aaabbbcc"))), "too rare: c"),
        (lambda: encode_labels(pd.Series(list("aaaa"))), "Two classes"),
        (lambda: encode_labels(pd.Series(list("aaabbb")), ["a", "x"]), "not the labels"),
    ],
)
def test_invalid_outcomes_are_explained(make_outcome, message):
    with pytest.raises(gs.InputError, match=message):
        make_outcome()


def test_series_are_joined_by_sample_id():
    ids = [f"s{index}" for index in range(12)]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 30)), ids)
    time, event = pd.Series(TIME, ids), pd.Series(EVENT, ids)
    study = gs.Study(X, gs.Survival(time[::-1], event.sample(frac=1, random_state=0)))
    assert study.y.to_dict("list") == {"time": TIME.tolist(), "event": EVENT.tolist()}
    assert gs.Study(X, gs.Continuous(time[::-1])).y.tolist() == TIME.tolist()


@pytest.mark.parametrize(
    "labels",
    [
        ("control", "case"), ("healthy", "cancer"), ("HD", "COVID"), ("WT", "HD"), ("Normal", "HD"),
        ("non-tumor", "tumor"), ("untreated", "treated"), ("pre", "post"), ("ER-", "ER+"), ("no", "yes"),
        ("ALL", "AML"), (0, 1), (-1, 1), (False, True), ("9", "10"), ("HealthyControl", "COPD"),
        ("Control1", "AD"), ("siCtrl", "siBRCA"), ("uninvolved", "lesional"), ("peritumoral", "HCC"),
        ("Low risk", "High risk"), ("never smoker", "current smoker"), ("CN", "AD"),
    ],
)  # fmt: skip
def test_the_positive_class_is_the_disease(labels):
    outcome = encode_labels(pd.Series(labels[::-1] * 3))
    assert (outcome.classes, outcome.codes.tolist()) == (tuple(map(str, labels)), [1, 0] * 3)


def test_a_given_class_order_is_kept():
    labels = pd.Series(["case", "control"] * 3)
    assert encode_labels(labels, ["case", "control"]).codes.tolist() == [0, 1] * 3
    ordered = pd.Series(pd.Categorical(list("bca") * 3, list("cxab"), ordered=True))
    outcome = encode_labels(ordered)
    assert (outcome.kind, outcome.classes, outcome.codes.tolist()) == (
        "multiclass",
        tuple("cab"),
        [2, 0, 1] * 3,
    )
    assert (
        encode_labels(pd.Series([2, 0, 1] * 3), ["z", "y", "x"]).to_frame()["class"].tolist()
        == list("xzy") * 3
    )
