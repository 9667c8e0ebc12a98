"""Two people's results become one, and a bad execution can be taken out and brought back."""

import shutil
import threading

import pytest
from recorded import Results
from support import CASES, manifests, until, write
from typer.testing import CliRunner

from adgtk_nb import AdgtkError, Project
from adgtk_nb.cli import app
from adgtk_nb.store import sharing


def person(folder, server, models="[a]"):
    write(folder, "datasets/q.csv", "id,input,expected\nx,one,one\ny,two,two\n")
    blueprint = f"""
        agent: chat
        runtime: {{base_url: "{server.url}"}}
        dataset: q
        evaluators: [includes]
        retries: 0
        factors: {{dimensions: {{agent.model: {models}}}}}
    """
    write(folder, "blueprints/exp.yaml", blueprint)
    return Project(folder)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def pair(tmp_path, server):
    mine, theirs = person(tmp_path / "mine", server), person(tmp_path / "theirs", server, "[b]")
    theirs.run("exp")
    mine.run("exp")
    return mine, theirs


@pytest.fixture
def recorded_pair(tmp_path):
    """The same, for tests that run nothing: only the manifests."""
    for name, model in (("mine", "a"), ("theirs", "b")):
        results = Results(tmp_path / name)
        for task in "xy":
            results.add(task=task, factors={"agent.model": model}, execution_id=f"e-{name}", artifacts=[])
    return Project(tmp_path / "mine"), Project(tmp_path / "theirs")


def test_merged_runs_get_new_numbers_are_added_once_and_are_not_bought_again(pair, server):
    mine, theirs = pair
    theirs.label("exp", theirs.to_label("exp").assign(label="yes"))
    before = files(theirs.root)
    assert (mine.merge(theirs.root), mine.merge(theirs.root / "results"), mine.merge(mine.root)) == (2, 0, 0)
    assert files(theirs.root) == before
    runs = mine.runs("exp").sort_values("run_id")
    assert runs.run_id.tolist() == ["1", "2", "3", "4"]
    assert runs["factor_agent.model"].tolist() == ["a", "a", "b", "b"]
    assert runs.label.tolist()[2:] == [1, 1]
    assert (mine.root / "results/3.exp/conclusion/report.md").read_text().startswith("# Run 3 ")
    assert len(person(mine.root, server, "[a, b]").run("exp")) == len(server.calls) == 4
    assert (theirs.merge(mine.root), mine.merge(theirs.root)) == (2, 0)


def test_time_decides_what_is_latest_and_a_lost_run_displaces_no_answer(tmp_path, server):
    early, middle, late = (person(tmp_path / name, server) for name in ("early", "middle", "late"))
    for lab, reply in ((early, "old"), (middle, "new"), (late, (503, {}, {}))):
        server.reply = lambda body, reply=reply: reply
        lab.run("exp")
    assert middle.merge(early.root) == middle.merge(late.root) == 2
    assert middle.runs("exp").output.tolist() == ["new", "new"]
    assert middle.run("exp").output.tolist() == ["new", "new"]
    assert len(server.calls) == 6


def test_an_interrupted_merge_leaves_whole_runs_and_can_be_repeated(recorded_pair, monkeypatch):
    mine, theirs = recorded_pair
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(sharing, "write_conclusion", lambda folder: 1 / 0)
        mine.merge(theirs.root)
    assert len(mine.runs()) == len(list((mine.root / "results").iterdir())) == 3
    assert mine.merge(theirs.root) == 1
    assert [it["run_id"] for it in manifests(mine.root)] == ["1", "2", "3", "4"]


@pytest.mark.parametrize("case", ["format-1", "adgtk-project"])
def test_earlier_formats_merge_whole(empty, tmp_path, case):
    other = Project(shutil.copytree(CASES / case, tmp_path / "other"))
    assert (empty.merge(other.root), empty.merge(other.root)) == (len(other.runs()), 0)
    for table in ("runs", "series", "observations"):
        ours, theirs = (getattr(lab, table)().drop(columns="run_id") for lab in (empty, other))
        assert ours.equals(theirs)


def test_artifacts_lead_to_the_copy(empty, tmp_path):
    shutil.copytree(CASES / "format-1/results/1.loop", tmp_path / "sent/7.loop")
    (empty.root / "results/3.loop").mkdir(parents=True)
    empty.merge(tmp_path / "sent")
    ((artifact,),) = (it["artifacts"] for it in manifests(empty.root))
    assert artifact["path"].startswith("results/4.loop/") and (empty.root / artifact["path"]).is_file()


def test_removed_runs_leave_with_their_replies_and_merge_brings_them_back(tmp_path, server):
    lab = person(tmp_path, server)
    first = lab.run("exp")
    assert lab.remove(first[first.task_id == "x"]) == 1
    assert lab.runs().task_id.tolist() == ["y"]
    assert lab.remove(first) == 1
    lab.run("exp")
    assert len(server.calls) == 4
    assert lab.remove(first) == 0  # the numbers now belong to other runs
    assert lab.remove(lab.runs()) == 2
    assert lab.merge(tmp_path / ".tracking/removed") == 4
    assert len(lab.runs()) == 2


def test_the_commands_merge_list_executions_and_remove_one(recorded_pair, monkeypatch):
    mine, theirs = recorded_pair
    monkeypatch.chdir(mine.root)

    def says(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        return str(result.exception or result.output)

    assert says("merge", theirs.root) == "Added 2 runs.\n"
    execution = theirs.runs().execution_id[0]
    assert f"{execution}  2 runs: 2 completed" in says("remove", "exp")
    assert says("remove", "exp", "--execution", execution).startswith("Removed 2 runs.")
    assert set(mine.runs()["factor_agent.model"]) == {"a"}


def test_mistakes_are_named(pair, server, tmp_path):
    mine, theirs = pair
    with pytest.raises(AdgtkError, match="holds no runs"):
        mine.merge(tmp_path / "nowhere")
    with pytest.raises(AdgtkError, match="takes rows"):
        mine.remove("exp")
    lines = theirs.root / "results/1.exp/runs.jsonl"
    lines.write_bytes(lines.read_bytes()[1:])
    with pytest.warns(UserWarning, match="1.exp.*skipped"):
        assert mine.merge(theirs.root) == 1
    release = threading.Event()
    server.reply = lambda body: release.wait() and "late"
    execution = mine.start("exp", resume=False)
    until(lambda: len(server.calls) > 4)
    with pytest.raises(AdgtkError, match="exp is running"):
        mine.remove(mine.runs())
    release.set()
    execution.wait()
