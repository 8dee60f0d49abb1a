from hypothesis import given
from hypothesis import strategies as st

from dcc.model import arrays


@given(
    st.lists(st.none() | st.text("abé", max_size=6), max_size=6),
    st.text("abé", min_size=1, max_size=4),
)
def test_a_search_for_plain_text(texts, part):
    # Long filler makes matches rare, which is when the shortcut is taken.
    texts = [*texts, "x" * 2000]
    found = arrays.contains(arrays.texts([part, *texts])[1:], part)
    assert found.tolist() == [part in (text or "") for text in texts]
