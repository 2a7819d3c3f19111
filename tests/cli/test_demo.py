import volseg as vs


def test_the_demo_runs_both_jobs(volseg_cli, tmp_path):
    report = volseg_cli("demo", "-o", tmp_path, "--json").report
    millilitres = {row["name"]: row["volume_ml"] for row in report["labels"]}
    assert 1300 < millilitres["brain"] < 1900
    assert 10 < millilitres["ventricles"] < 35
    assert report["pot"]["median_overlap"] > 0.98
    assert all(vs.read_mesh(tmp_path / name).is_closed for name in ("brain.stl", "pot.ply"))
    assert (tmp_path / "brain.png").exists()


def test_the_demo_keeps_seeds_that_the_user_edited(volseg_cli, tmp_path):
    seeds = tmp_path / "head_seeds.json"
    seeds.write_text("mine")
    outcome = volseg_cli("demo", "-o", tmp_path)
    assert (outcome.status, seeds.read_text()) == (2, "mine")
    assert "another folder" in outcome.stderr
