from support import check


def test_straightlining_on_words_and_gaps(found):
    text = "a,b,c,d\nAgree,Agree,Agree,No\n2,2.0,,2\n1,x,y,1\n,,,1\n"
    assert found(text, check("straightlining", items=["a:d"], max_run=3)) == [1]
    assert found(text, check("straightlining", items=["a:d"], max_run=3, na_breaks_run=False)) == [
        1,
        2,
    ]


def test_straightlining_tells_long_integers_apart(found):
    text = f"a,b\n{2**53},{2**53 + 1}\n{2**53 + 1},{2**53 + 1}\n"
    assert found(text, check("straightlining", items=["a", "b"], max_run=2)) == [2]
