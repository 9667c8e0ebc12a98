import pytest
from recorded import Results, failure
from support import write


@pytest.fixture
def record(lab):
    results = Results(lab.root)

    def add(experiment, passes, tasks=60, lost=0, **keys):
        for task in range(tasks):
            ending = failure("infrastructure_error") if task >= tasks - lost else {}
            results.add(experiment, task=f"t{task}", passed=task % 10 < passes, **keys, **ending)

    return add


@pytest.mark.parametrize(
    ("passes", "lost", "status", "conclusion"),
    [
        (9, 0, 0, "better"),
        (2, 0, 3, "worse"),
        (5, 0, 0, "no worse"),
        (6, 30, 4, "undecided"),
    ],
)
def test_the_exit_code_says_how_an_experiment_does_against_another(
    command, record, passes, lost, status, conclusion
):
    record("old", 6)
    record("new", passes, lost=lost)

    found, out, _ = command("check", "new", "--against", "old", "--margin", "0.2")

    assert (found, f"'new': {conclusion}." in out) == (status, True)


def test_one_worse_variant_fails_a_blueprint_and_a_study_brings_its_own_keys(command, record, lab):
    for prompt, passes in {"a": 6, "b": 9, "c": 2}.items():
        record("prompts", passes, factors={"prompt": prompt})
    write(lab.root, "studies/gate.yaml", "{experiments: prompts, baseline: c, margin: 0.02}")

    status, out, _ = command("check", "prompts", "--margin", "0.02")
    assert status == 3
    assert "prompt=b: better" in out
    assert "prompt=c: worse" in out and "40 points lower for prompt=c" in out
    assert command("check", "gate")[0] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("new --against old", "such as --margin 0.02"),
        ("new --against old --margin 2", "give 0.02"),
        ("new --against olt --margin 0.1", "'old'"),
        ("new --against new --margin 0.1", "against itself"),
        ("new --against old --margin 0.1 --metric f1", "no run has the metric 'f1'"),
        ("new --margin 0.1", "--against"),
        ("gate --metric duration_seconds", "such as --margin"),
        ("half --margin 0.1", "gone has no runs"),
    ],
)
def test_a_gate_that_cannot_be_checked_fails_with_the_cause(command, record, lab, words, message):
    record("old", 6, tasks=3)
    record("new", 6, tasks=3)
    write(lab.root, "studies/gate.yaml", "{experiments: [old, new], margin: 0.1}")
    write(lab.root, "studies/half.yaml", "experiments: [old, new, gone]")

    status, _, errors = command("check", *words.split())

    assert (status, message in errors) == (1, True)
