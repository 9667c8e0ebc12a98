from adgtk_nb.store.counting import count_runs
from adgtk_nb.store.manifest import Manifest


def run(execution, task, setup, outcome="completed", repetition=1):
    which = {"task_id": task[0], "task_hash": task, "repetition": repetition, "setup_hash": setup}
    return Manifest(
        experiment_name="exp", run_id="", execution_id=execution, variant_id="v-1", outcome=outcome, **which
    )


def test_the_latest_attempt_setup_and_wording_count():
    runs = [
        run("1", "a", "old"),
        run("2", "a", "new", "infrastructure_error"),
        run("3", "a", "new"),
        run("4", "b", "new"),
        run("5", "b'", "new", repetition=2),
        run("6", "a", "typo", "infrastructure_error"),
    ]
    assert [counted.status.name for counted in count_runs(runs, [])] == [
        *("OLD_SETUP", "SUPERSEDED", "CURRENT", "OLD_TASK", "CURRENT", "FALSE_START")
    ]
