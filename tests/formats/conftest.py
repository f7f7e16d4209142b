import pytest
from formats.layouts import plain_events, scores_of


@pytest.fixture(scope="package")
def plain(demo_file):
    return plain_events(demo_file, 150)


@pytest.fixture(scope="package")
def plain_scores(plain):
    return scores_of(plain)
