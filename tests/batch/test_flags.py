import numpy as np
import pytest

from volseg.batch.flags import find_flags


def cohort(count=60, **usual):
    """Livers that vary as people's do."""
    random = np.random.default_rng(0)
    return [
        [
            {"label": 1, "name": "liver", "voxels": 9, "pieces": 1, "cut_off": False}
            | {"volume_ml": 1500 * random.lognormal(0, 0.2), "mean": random.normal(90, 15)}
            | {"sd": random.normal(20, 2), "dice": random.normal(0.81, 0.04), **usual}
        ]
        for _ in range(count)
    ]


def reasons(cases):
    return {case: [flag.reason for flag in flags] for case, flags in enumerate(find_flags(cases)) if flags}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"volume_ml": 300}, "unusual volume 300 ml, usually 1,477"),
        ({"volume_ml": 6000}, "unusual volume 6,000 ml"),
        ({"mean": -200}, "unusual intensity -200"),
        ({"sd": 150}, "uneven intensity"),
        ({"pieces": 7}, "many pieces: 7, usually 1"),
        ({"cut_off": True}, "cut off"),
        ({"dice": 0.55}, "low Dice 0.55, usually 0.8"),
        ({"voxels": 0}, "nothing was labelled"),
    ],
)
def test_one_odd_case_is_the_only_one_flagged(fault, reason):
    cases = cohort()
    cases[7][0] |= fault
    ((case, (found,)),) = reasons([*cases, None]).items()
    assert case == 7
    assert found.startswith(reason)


def test_what_all_cases_share_is_no_reason_unless_it_is_a_low_score():
    assert reasons(cohort(pieces=40, cut_off=True, volume_ml=5, mean=3, sd=0)) == {}
    assert len(reasons(cohort(dice=0.3))) == 60


def test_a_few_cases_are_judged_each_by_itself():
    cases = cohort(3)
    cases[0][0] |= {"volume_ml": 1, "pieces": 30}
    assert reasons(cases) == {0: ["many pieces: 30"]}


def test_labels_are_compared_by_name_and_a_usual_one_is_missed():
    cases = cohort()
    for number, rows in enumerate(cases[1:]):
        rows.append({"label": 2 + number % 2, "name": ["Spleen", "spleen"][number % 2], "volume_ml": 200})
    assert reasons(cases) == {0: ["no Spleen"]}


def test_lone_structures_are_compared_whatever_their_names():
    cases = [[rows[0] | {"name": f"GTV {number}"}] for number, rows in enumerate(cohort())]
    cases[4][0]["mean"] = -700
    assert list(reasons(cases)) == [4]
