from adgtk_nb.store.counting import RunKey, classify


def run(task, setup, outcome="completed", repetition=1):
    return RunKey("exp", "v-1", "[]", setup, task[0], task, repetition, 0, outcome, None)


def test_the_latest_attempt_setup_and_wording_count():
    runs = [
        run("a", "old"),
        run("a", "new", "infrastructure_error"),
        run("a", "new"),
        run("b", "new"),
        run("b'", "new", repetition=2),
        run("a", "typo", "infrastructure_error"),
    ]
    assert [it.status.name for it in classify(runs)] == [
        *("OLD_SETUP", "SUPERSEDED", "CURRENT", "OLD_TASK", "CURRENT", "FALSE_START")
    ]
