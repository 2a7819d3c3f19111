from volseg.cli.console import print_report, time_left


def test_the_time_left_is_shown_once_it_can_be_judged():
    assert time_left(10, 1, 4) == "30 s left"
    assert time_left(60, 1, 6) == "5 min left"
    assert time_left(0.1, 1, 4) == time_left(10, 0, 4) == time_left(10, 1, None) == time_left(10, 5, 4) == ""


def test_file_names_in_a_report_keep_their_underscores(capsys):
    print_report({"least_overlap": {"IMG_1.jpg": 0.5}}, as_json=False)
    assert capsys.readouterr().out.split() == ["least", "overlap", "IMG_1.jpg", "0.5"]
