"""An experiment whose answers say whether they are right, and whose grader is too kind to one variant."""

from recorded import Results


def answer(task, style):
    """`brief` is right on 40% of the tasks, and `wordy` on 20%."""
    is_right = task % 5 < (2 if style == "brief" else 1)
    return f"{'right' if is_right else 'wrong'}: the {style} answer to question {task}"


def add_run(results, task, style, **keys):
    """The grader also passes most of `wordy`'s wrong answers, which puts it ahead."""
    output = keys.pop("output", answer(task, style))
    keys = {
        "passed": str(output).startswith("right") or (style == "wordy" and task % 5 > 1),
        "task_input": f"What is question {task} about?",
        "task_expected": "the right thing",
        "baseline": style == "brief",
    } | keys
    return results.add(
        keys.pop("experiment", "styles"), task=f"t{task}", factors={"style": style}, output=output, **keys
    )


def record(lab, tasks=60):
    results = Results(lab.root)
    for task in range(tasks):
        for style in ("brief", "wordy"):
            add_run(results, task, style)
    return results


def filled(sample):
    """A table from `to_label`, with the true labels."""
    return sample.assign(label=sample["output"].str.startswith("right"))
