from pathlib import Path

import pytest

from cotlab.papers.fate_labels import agreement, labelled_fates
from cotlab.papers.recorded import release_trials

DATA = Path(__file__).parents[2] / "notebooks" / "data"


@pytest.mark.slow
def test_the_rules_agree_with_the_labels_and_the_recorded_fates_are_todays(audited_trials):
    labelled = labelled_fates(DATA, audited_trials)
    assert labelled["draw"].value_counts().to_dict() == {"main": 200, "right replies": 40}
    assert labelled["fate"].notna().all() and (labelled["label"] == labelled["fate"]).mean() >= 0.95
    table = agreement(labelled).set_index("fate").drop("untraced")
    assert (table["by both"] >= 0.8 * table[["by label", "by the rules"]].max(axis=1)).all()
    recorded = release_trials(DATA, "audited")
    for column in ("fate", "clean_fate"):
        assert recorded[column].tolist() == audited_trials[column].tolist()
