from support import check


def test_when_limits_the_check_and_its_median(found):
    text = "mode,secs\nweb,300\nweb,90\nweb,330\nphone,20\nphone,10\nphone,30\n"
    assert found(text, check("response_time", time_var="secs", when="mode == 'web'")) == [2]


def test_a_missing_group_is_a_group(found):
    text = "g,x\n" + ",1\n" * 5 + ",9\n" + "a,9\n" * 5
    assert found(text, check("score_anomaly", score_var="x", group_vars=["g"])) == [6]
