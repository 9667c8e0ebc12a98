"""Which earlier runs a resume makes again or takes out of the study."""

import pytest
from support import manifests, scenario, write

from adgtk_nb import AdgtkError, Blueprint


def test_a_task_that_left_the_dataset_leaves_the_tables_and_a_filter_hides_none(empty, server):
    def resume(ids, **dataset):
        write(
            empty.root, "datasets/q.csv", "id,input,expected\n" + "".join(f"{it},{it},{it}\n" for it in ids)
        )
        keys = {"runtime": {"base_url": server.url}, "dataset": {"id": "q", **dataset}}
        empty.run(Blueprint(agent="chat", evaluators=["includes"], **keys))
        return sorted(empty.runs().task_id)

    assert resume("abcd") == resume("abcd", sample=1) == list("abcd")
    assert resume("ab") == list("ab")
    assert resume("abc") == list("abc")
    assert len(manifests(empty.root)) == len(server.calls) == 4


def test_retry_failed_makes_only_timeouts_and_scenario_errors_again(empty):
    code = """
        from adgtk_nb import RunResult, current_run
        run = current_run()
        assert run.task.id == "wrong" or (run.project_root / "fixed").exists()
        run.finish(RunResult(verdict="fail" if run.task.id == "wrong" else "pass"))
    """
    scenario(empty.root, "flaky", code)
    write(empty.root, "datasets/q.csv", "id,input\nwrong,1\nbroken,2\n")
    blueprint = Blueprint(factory_id="flaky", dataset="q")
    empty.run(blueprint)
    write(empty.root, "fixed", "")
    assert empty.plan(blueprint).outlook.to_retry == 1
    assert empty.run(blueprint).passed.sum() == 0
    runs = empty.run(blueprint, retry_failed=True)
    assert dict(zip(runs.task_id, runs.passed, strict=True)) == {"wrong": 0, "broken": 1}
    assert [it["retried"] for it in manifests(empty.root)] == [False, False, True]


def test_a_blueprint_from_a_cell_is_regraded_through_its_plan(empty):
    write(empty.root, "datasets/q.csv", "input,expected\nCapital of Peru?,Lima\n")
    keys = {"agent": "reference", "dataset": "q"}
    empty.run(keys, name="mine")
    graded = keys | {"evaluators": ["includes"]}
    with pytest.raises(AdgtkError, match=r"lab\.plan\(blueprint, name=NAME\)"):
        empty.regrade(graded)
    assert empty.regrade(empty.plan(graded, name="mine")).verdict.tolist() == ["pass"]


def test_a_cluster_that_is_named_later_applies_to_the_stored_runs(empty):
    write(empty.root, "datasets/q.csv", "id,input,expected,topic\na,1?,1,sums\nb,2?,2,sums\nc,3?,3,words\n")
    first = empty.run({"agent": "reference", "dataset": "q"})
    runs = empty.run({"agent": "reference", "dataset": {"id": "q", "columns": {"cluster": "topic"}}})
    assert runs.run_id.equals(first.run_id) and runs.equals(empty.runs())
    assert dict(zip(runs.task_id, runs.task_cluster, strict=True)) == {"a": "sums", "b": "sums", "c": "words"}
    assert "task_cluster" not in empty.run({"agent": "reference", "dataset": "q"})
