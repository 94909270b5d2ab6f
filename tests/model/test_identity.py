from hypothesis import given, settings
from hypothesis import strategies as st

from allocward.impl.keeper.processes import HIDDEN, same_process
from allocward.model.events import Identity
from allocward.model.identity import is_own_group, is_same_process

SAVED = Identity("boot", 7, 100, 5)
identities = st.builds(
    Identity,
    st.sampled_from(["boot", "other"]),
    st.sampled_from([7, 8]),
    st.sampled_from([100, 101, HIDDEN]),
    st.sampled_from([None, 0, 5]),
)


@settings(max_examples=1500, derandomize=True, database=None, deadline=None)
@given(identities, identities)
def test_the_keepers_copy_of_the_rule_equals_the_models(saved, seen):
    assert same_process(saved, seen) == is_same_process(saved, seen) == is_same_process(seen, saved)


def test_all_that_is_known_must_agree_and_something_must_be_known():
    assert is_same_process(SAVED, SAVED._replace(start=HIDDEN))
    assert not is_same_process(SAVED, SAVED._replace(inode=6))
    assert not is_same_process(SAVED, SAVED._replace(start=101))
    assert not is_same_process(SAVED, SAVED._replace(start=HIDDEN, inode=None))
    assert not is_same_process(SAVED, SAVED._replace(boot="other"))
    assert not is_same_process(SAVED, SAVED._replace(start=101, inode=None))


def test_a_strangers_group_is_not_the_tasks_whatever_its_members_show():
    assert not is_own_group(SAVED, SAVED._replace(inode=6), is_marked=True)
    assert not is_own_group(SAVED, None, is_marked=False)
    assert is_own_group(SAVED, None, is_marked=True)
    assert is_own_group(SAVED, SAVED, is_marked=False)
