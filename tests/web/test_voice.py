"""How the pages word a finding."""

import pytest

from mixtura.findings import Finding, Option
from mixtura.web.voice import label, sentence


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (Option("missing"), '"Marks of a missing cell"'),
        (Option("header", False), '"Data" under "First row"'),
        (Option("n_clusters", 3), '"3" under "Number of clusters"'),
        (Option("families"), '"Use"'),
        (Option("families", "lognormal", "b"), '"Log-normal" under "Use" for "b"'),
        (Option("ignore", "b"), '"Leave out" under "Use" for "b"'),
        (Option("column_weights", 2, "b"), '"2" under "Weight" for "b"'),
        (Option("sample_weight"), '"Row weights" under "Use"'),
        (Option("max_iter", 50), 'the setting "max iter", which these pages do not offer'),
        (Option("covariance", "VEV"), '"VEV" under "Shape of the clusters"'),
    ],
)
def test_an_option_is_its_field_and_never_a_flag(option, words):
    assert label(option) == words


def test_a_users_text_is_never_taken_for_an_option():
    finding = Finding.of("input", 'Column "--dates\x1b": see ', Option("dates"))
    assert sentence(finding) == 'Column "--dates\\x1b": see "Date order"'
