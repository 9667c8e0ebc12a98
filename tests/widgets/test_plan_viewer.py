from support import manifests, scenario, until
from widget_user import buttons, field, having, markup, press, words

from adgtk_nb import Composer, PlanViewer

TWO = {"factory_id": "score", "factors": {"dimensions": {"depth": [1, 2]}}, "timeout_seconds": 120}


def test_it_shows_counts_bound_baseline_and_changes(lab):
    viewer = PlanViewer(lab, "depth")
    until(lambda: "3 tasks 4 variants 2 repetitions 24 runs Cost bound: at most 24 min" in words(viewer))
    assert "baseline 1 plain 1 formal 2 plain 2 formal" in words(viewer)
    assert markup(viewer).count("<mark>") == 4


def test_of_a_large_matrix_it_shows_the_start(lab):
    viewer = PlanViewer(lab, TWO | {"factors": {"dimensions": {"depth": list(range(5000, 6000))}}})
    assert "1,000 variants" in words(viewer) and words(viewer).endswith("5011 … and more; see plan.variants")


def test_a_refused_plan_shows_its_codes_and_cannot_be_run(lab):
    for source, code in [(TWO | {"agent": "<ghost>"}, "agent_unknown"), ("absent", "blueprint_invalid")]:
        viewer = PlanViewer(lab, lab.plan(source))
        assert code in words(viewer)
        assert "<ghost>" not in markup(viewer)
        assert buttons(viewer)["Run"].disabled
        buttons(viewer)["Run"].click()
        assert viewer.execution is None


def test_run_makes_only_the_missing_runs_once(lab):
    lab.run(TWO | {"factors": {"dimensions": {"depth": [1]}}})
    viewer = PlanViewer(lab, TWO)
    run = until(lambda: buttons(viewer).get("Run 1 missing"))
    until(lambda: "1 done, 1 to run" in words(viewer) and "Likely time" in words(viewer))
    run.click()
    first = viewer.execution
    run.click()
    assert viewer.execution is first
    assert until(lambda: buttons(viewer).get("All done")).disabled
    assert until(lambda: "depth=2 100% 1 of 1" in words(having(viewer, "progress")[0]))
    assert len(manifests(lab.root)) == 2


def test_varying_a_parameter_in_the_composer_keeps_the_runs_of_its_default(lab):
    lab.run(TWO)
    composer = Composer(lab, TWO)
    press(field(composer, "verbose"), "Vary")
    until(lambda: "Run 2 missing" in buttons(composer))
    assert "2 done, 2 to run" in words(composer)


def test_a_plan_whose_scenario_changed_is_shown_anew_before_anything_runs(lab):
    viewer = PlanViewer(lab, lab.plan(TWO))
    scenario(lab.root, "score", "pass", parameters="depth = 1")
    press(viewer, "Run")
    assert "scenario:score changed" in words(viewer)
    assert viewer.execution is None
    assert viewer.plan.pins == lab.plan(TWO).pins


def test_a_new_widget_shows_and_cancels_the_execution_under_way(lab):
    scenario(lab.root, "endless", "import time; time.sleep(600)")
    stale, first = (PlanViewer(lab, {"factory_id": "endless"}) for _ in range(2))
    press(first, "Run")
    press(stale, "Run")
    again, other = Composer(lab, {"factory_id": "endless"}), Composer(lab, "depth")
    assert first.execution is stale.execution is again.execution and other.execution is None
    assert buttons(again)["Run"].disabled and "Cancel" in buttons(again)
    until(lambda: "Run 24 missing" in buttons(other))
    first.execution.cancel()
    until(lambda: "Run 1 missing" in buttons(again))
    assert "cancelled" in words(again)


def test_failed_runs_can_be_made_again(lab):
    marker = lab.root / "broken"
    marker.touch()
    scenario(lab.root, "fragile", f"import os; assert not os.path.exists({str(marker)!r})")
    lab.run({"factory_id": "fragile"})
    marker.unlink()
    viewer = PlanViewer(lab, {"factory_id": "fragile"})
    until(lambda: buttons(viewer).get("Retry failed")).click()
    assert list(viewer.execution.wait()["outcome"]) == ["completed"]
