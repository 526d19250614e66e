"""The pages and Dagster's forms reword a message's options, and leave the user's text in it as it is."""

import pytest

from medallion_assets.orchestration.jobs.form_words import with_field_names
from medallion_assets.web.actions.wording import steward_lines

WITH_USERS_TEXT = [
    "The table's town cannot be 'Moss --all'.",
    """The value "it's late. See --reason" is too long.""",
    "kari dismissed 1 row (a test (mine). Ask --by mail).",
    "orders --all.csv has been withdrawn.",
]


@pytest.mark.parametrize("sentence", WITH_USERS_TEXT)
def test_a_form_renames_only_the_messages_own_option(sentence):
    assert with_field_names(f"{sentence} Add --rebuild.") == f"{sentence} Add `rebuild`."


@pytest.mark.parametrize("sentence", WITH_USERS_TEXT)
def test_a_page_drops_only_the_messages_own_advice(sentence):
    assert steward_lines(f"{sentence} Add --rebuild.") == [sentence, "Whoever runs the pipeline can help with this."]
