import re

import pandas as pd
import pytest
from labelled_runs import add_run, filled, record
from recorded import Results
from support import write
from widget_user import buttons, having, markup, press, words

from adgtk_nb import AdgtkError, Labeller


@pytest.fixture(autouse=True)
def quick_reader(monkeypatch):
    monkeypatch.setattr("adgtk_nb.widgets.labeller._READING_SECONDS", 0)


def labels(lab):
    return lab.runs("styles").dropna(subset="label").set_index("output")["label"].to_dict()


def test_each_click_is_saved_and_a_new_widget_carries_on(empty):
    record(empty, tasks=10)
    answers = list(empty.to_label("styles", tasks=2)["output"])
    labeller = Labeller(empty, "styles", tasks=2)
    assert "0 of 4 answers labelled" in words(labeller) and buttons(labeller)["Back"].disabled
    assert words(labeller).endswith(f"Expected the right thing Answer {answers[0]}")
    press(labeller, "Pass")
    assert labels(empty) == {answers[0]: 1}
    press(labeller, "Skip")
    press(labeller, "Fail")

    labeller = Labeller(empty, "styles", tasks=2)
    assert "2 of 4 answers labelled, 1 skipped" in words(labeller) and answers[3] in words(labeller)
    press(labeller, "Back")
    assert having(labeller, "primary") == [buttons(labeller)["Fail"]]
    press(labeller, "Pass")
    press(labeller, "Fail")
    assert "Done" in words(labeller) and buttons(labeller)["Pass"].disabled
    for _ in range(3):
        press(labeller, "Back")
    press(labeller, "Fail")
    assert labels(empty) == dict(zip(answers, [1, 0, 1, 0], strict=True))


def test_labels_from_a_spreadsheet_are_not_asked_for(empty):
    record(empty, tasks=2)
    empty.label("styles", filled(empty.to_label("styles"))[1:])
    labeller = Labeller(empty, "styles")
    press(labeller, "Pass")
    assert "4 of 4 answers labelled" in words(labeller) and len(labels(empty)) == 4


def test_a_second_press_before_the_next_answer_is_read_labels_nothing(empty, monkeypatch):
    monkeypatch.setattr("adgtk_nb.widgets.labeller._READING_SECONDS", 600)
    record(empty, tasks=2)
    labeller = Labeller(empty, "styles")
    press(labeller, "Pass")
    press(labeller, "Pass")
    assert len(labels(empty)) == 1


def test_it_shows_the_passage_and_the_choices_as_they_were_asked_and_no_prompt(empty, server):
    task = {"input": "Who?", "passage": "Ann left.\n\nWho? Ann.", "choices": ["Ann", "Bo", "Cy"]}
    prompts = {"open": 'Read {passage}\n{input}\n{choices} {"a": 1}', "shut": "Guess. {input} {choices}"}
    server.reply = lambda body: "A" if "Read" in body["messages"][-1]["content"] else "B"
    keys = {
        "agent": {"id": "multiple-choice", "config": {"shuffle": True, "system": "Be terse."}},
        "runtime": {"base_url": server.url},
        "dataset": pd.DataFrame([task | {"expected": "A", "source": "unused"}]),
        "factors": {"dimensions": {"agent.prompt": prompts}},
    }
    empty.run(keys, name="quiz")
    shown = " ".join(re.findall(r"[ABC]\. (?:Ann|Bo|Cy)", server.calls[0]["body"]["messages"][-1]["content"]))
    labeller = Labeller(empty, "quiz")
    for _ in prompts:
        assert f"Who? passage: Ann left. Who? Ann. choices: {shown} Expected" in words(labeller)
        assert not re.search("Read|Guess|terse|open|shut|unused", words(labeller))
        press(labeller, "Pass")
    assert empty.to_label("quiz")["input"].str.contains(task["passage"], regex=False).all()


def test_it_shows_them_also_for_a_task_with_a_system_message_of_its_own(empty, server):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who?"}]
    task = {"input": messages, "passage": "Ann left.", "choices": ["Ann", "Bo"], "expected": "A"}
    agent = {"id": "multiple-choice", "config": {"system": "Read {passage}", "shuffle": False}}
    empty.run({"agent": agent, "runtime": {"base_url": server.url}, "dataset": pd.DataFrame([task])})
    assert "Who? passage: Ann left. choices: A. Ann B. Bo Expected" in words(Labeller(empty, "draft"))


def test_for_an_agent_of_ones_own_it_shows_the_tasks_columns(empty):
    write(empty.root, "datasets/story.csv", "input,passage\nWho?,Ann left.\n")
    empty.run({"agent": lambda task: task.fields["passage"][:3], "dataset": "story"}, name="own")
    assert words(Labeller(empty, "own")).endswith("Question Who? passage: Ann left. Answer Ann")


def test_it_shows_a_dataframes_columns_once_that_is_saved_and_only_as_they_ran(empty):
    tasks = pd.DataFrame({"input": ["Who?"], "passage": "Ann left. " * 4000})
    keys = {"agent": lambda task: task.fields["passage"][:3], "dataset": tasks}
    empty.run(keys)
    empty.save(tasks, "story")
    assert len(empty.run(keys | {"dataset": "story"})) == 1
    assert words(Labeller(empty, "draft")).count("Ann left.") == 4000
    assert len(pd.read_csv(empty.root / "labels" / "draft.csv")["input"][0]) < 32_767  # Excel's limit

    empty.save(tasks.assign(passage="Bo came."), "story")
    assert words(Labeller(empty, "draft")).endswith("Question Who? Answer Ann")


def test_an_answer_is_text_and_is_labelled_once_for_all_who_gave_it(empty):
    results = Results(empty.root)
    for style in ("brief", "wordy"):
        add_run(results, 0, style, output="=<b>bold</b>")
    labeller = Labeller(empty, "styles")
    assert "0 of 1 " in words(labeller) and ">=&lt;b&gt;bold" in markup(labeller)
    press(labeller, "Fail")
    assert empty.runs("styles")["label"].tolist() == [0, 0]


def test_a_label_that_cannot_be_saved_keeps_its_answer_in_view(empty):
    record(empty, tasks=2)
    labeller = Labeller(empty, "styles")
    before = words(labeller).partition("Question")[2]
    (empty.root / "labels").rename(empty.root / "moved")
    (empty.root / "labels").touch()
    press(labeller, "Pass")
    assert "styles.csv: cannot be written" in words(labeller) and words(labeller).endswith(before)


def test_an_unknown_experiment_is_refused(empty):
    record(empty, tasks=1)
    with pytest.raises(AdgtkError, match="did you mean 'styles'"):
        Labeller(empty, "stiles")
