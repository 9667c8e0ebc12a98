import base64
import gc
import gzip
import json
import math
import os
import random
import re
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import nbformat
import papermill
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from support import until

from adgtk_nb import AdgtkError
from adgtk_nb.kernels import Kernels, NotebookJob, choose_kernel, kernelspecs, pool
from adgtk_nb.kernels.process_guard import is_alive

STARTS = ["warm", "cold"] if kernelspecs.CAN_FORK else ["cold"]
forks = pytest.mark.skipif(not kernelspecs.CAN_FORK, reason="needs a fork server")
PYTHON3 = {"name": "python3", "language": "python", "display_name": "Python 3"}
SECRET = "sk-very/secret-123"
SECRETS = {SECRET: "[secret KEY]"}
# Leaves an orphan in a session of its own, and its id in a file.
ORPHAN = """
import subprocess, sys
code = "import subprocess; print(subprocess.Popen(['sleep', '300'], start_new_session=True, stdout=-3).pid)"
pid = subprocess.run([sys.executable, "-S", "-c", code], stdout=subprocess.PIPE).stdout
open("orphan", "wb").write(pid)
"""


def notebook(*cells, kernelspec=PYTHON3):
    """The first cell is the parameters cell."""
    nb = new_notebook(cells=[new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells])
    nb.cells[0].metadata.setdefault("tags", ["parameters"])
    nb.metadata.update({"kernelspec": kernelspec} if kernelspec else {})
    return nbformat.writes(nb)


def printed(nb):
    return "".join(out.get("text", "") for cell in nb.cells for out in cell.get("outputs", []))


@pytest.fixture
def reuse_fork_servers():
    """These tests start and end their own."""


@pytest.fixture(scope="module")
def kernels():
    with Kernels() as kernels:
        yield kernels


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "exp{a} é").joinpath("workspace").mkdir(parents=True)
    return root


@pytest.fixture
def job(root):
    def job(*cells, kernelspec=PYTHON3, **fields):
        source = notebook(*cells, kernelspec=kernelspec)
        return replace(NotebookJob(source, root / "{out}.ipynb", root / "workspace", root), **fields)

    return job


@pytest.fixture
def execute(kernels, job):
    """Gives the ending and the saved notebook, which must be valid, strict JSON."""

    def execute(*cells, **fields):
        ending = kernels.execute(made := job(*cells, **fields))
        text = made.output.read_text(encoding="utf-8")
        nbformat.validate(json.loads(text, parse_constant=pytest.fail))
        return ending, nbformat.reads(text, 4)

    return execute


@pytest.fixture(params=STARTS)
def start(request):
    return request.param


@pytest.fixture
def run(start, execute):
    def run(*cells, **fields):
        ending, nb = execute(*cells, kernel=start, **fields)
        assert ending.kernel["start"] == start
        return ending, nb

    return run


# The same as plain papermill

EVERYTHING = [
    "n = 1",
    "import numpy as np, pandas as pd\nimport matplotlib.pyplot as plt\nprint(sorted(globals()), n)",
    "pd.DataFrame(np.arange(90).reshape(3, 30))",
    "plt.plot([1, 3, 2]);",
    "%matplotlib inline\n%config InlineBackend.figure_formats = ['jpeg']\npd.Series([n, 2]).plot.bar();",
    "import ipywidgets as w\nslider = w.IntSlider(3)\ndisplay(slider)\nslider.value = 7",
    # Without the pause, plain papermill can miss a reply that comes while it answers the widget, and hang.
    "box = w.Output()\ndisplay(box)\nwith box:\n    print('boxed')\n__import__('time').sleep(2)",
    "handle = display('first', display_id=True)",
    "handle.update('second')",
    "from IPython.display import clear_output\nprint('gone')\nclear_output(wait=True)\nprint('kept')",
    "%%capture caught\nprint('quiet')",
    "%who_ls int",
    "import asyncio\nawait asyncio.sleep(0.01, caught.stdout)",
    "!echo shell",
    "import os, time\nos.system('echo system'); time.sleep(0.3)",
    "import multiprocessing\ndef square(x): return x * x\n"
    "with multiprocessing.get_context('fork').Pool(1) as p: print(p.map(square, [2, 3]))",
    "import logging, sys\nprint('err', file=sys.stderr); logging.warning('logged'); len(In), __name__",
    new_code_cell("{}['allowed']", metadata={"tags": ["raises-exception"]}),
    new_code_cell("print('skipped')", metadata={"tags": ["skip-execution"]}),
    new_markdown_cell("Text"),
    "def fail():\n    raise ValueError('no')\nfail()",
    "print('never')",
]


def comparable(nb):
    """Counts, outputs and widgets, without colours, random ids and the chance division of streams."""
    cells = []
    for cell in (cell for cell in nb.cells if cell.cell_type == "code"):
        merged = []
        for out in cell.outputs:
            out.get("data", {}).get("application/vnd.jupyter.widget-view+json", {}).pop("model_id", None)
            if "traceback" in out:
                out.traceback = [re.sub(r"\x1b\[[\d;]*m", "", part) for part in out.traceback]
            if merged and out.get("name") and merged[-1].get("name") == out.name:
                merged[-1].text += out.text
            else:
                merged.append(out)
        cells.append((cell.execution_count, cell.metadata.tags, merged))
    models = nb.metadata.widgets["application/vnd.jupyter.widget-state+json"]["state"].values()
    return cells, sorted(
        ((m.model_name, m.state.get("value"), m.state.get("outputs")) for m in models), key=str
    )


@pytest.fixture(scope="module")
def from_papermill(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papermill")
    (folder / "in.ipynb").write_text(notebook(*EVERYTHING))
    environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    command = [sys.executable, "-m", papermill.__name__, "in.ipynb", "out.ipynb", "-p", "n", "2"]
    subprocess.run(command, cwd=folder, env=environment | {"IPYTHONDIR": str(folder)}, capture_output=True)
    return comparable(nbformat.read(folder / "out.ipynb", 4))


@pytest.mark.skipif(sys.platform == "win32", reason="the notebook forks")
@pytest.mark.slow
def test_outputs_equal_plain_papermills(run, from_papermill):
    ending, nb = run(*EVERYTHING, parameters={"n": 2})
    cells, widgets = comparable(nb)
    for ours, theirs in zip(cells, from_papermill[0], strict=True):
        assert ours == theirs
    assert widgets == from_papermill[1]
    assert base64.b64decode(cells[4][2][0].data["image/png"]).startswith(b"\x89PNG")
    assert ("IntSliderModel", 7, None) in widgets
    assert "system\n" in printed(nb)
    assert (ending.error_type, ending.message) == ("ValueError", "cell 21 raised ValueError: no")
    assert "in fail()" in ending.traceback
    assert "\x1b" not in ending.traceback


@pytest.mark.slow
def test_no_message_is_lost_while_output_widgets_are_answered(execute):
    give_up = time.monotonic() + 120
    cells = ["box = ipywidgets.Output()\ndisplay(box)\nwith box:\n    print('boxed')"] * 300
    ending, _ = execute("import ipywidgets", *cells, should_stop=lambda: time.monotonic() > give_up)
    assert ending.kind == "finished"


def test_no_state_passes_between_runs(execute):
    look = """
import builtins, os, sys, yaml
%store -r
print(os.getpid())
print('x' in globals(), hasattr(yaml, 'x'), hasattr(builtins, 'x'), os.getenv('X'), os.getenv('RUN'))
print('there' in sys.path, len(In), len(list(get_ipython().history_manager.search('*'))))
"""
    change = "x = yaml.x = builtins.x = os.environ['X'] = '1'\nsys.path.append('there')\n%store x"
    first = printed(execute(look, change, run_environment={"RUN": "1"})[1]).splitlines()
    second = printed(execute(look)[1]).splitlines()
    assert first[0] != second[0]
    assert first[1] == "False False False None 1"
    assert second[1:] == ["False False False None None", "False 2 1"]


# Parameters, folders, variables and seeds


class Code:
    def __repr__(self):
        return "2 + 3"


def test_parameters_arrive_unchanged(execute):
    values = {
        "text": "\"q\" 'q' \\n \n\r {a} %x\n!y \u2028 😀 é $HOME",
        "none": None,
        "small": 1e-5,
        "commit": "695e0514",
        "model": "org/model",
        "flag": True,
        "nested": {1: {"1": [math.nan, -math.inf, (2,), {3}]}, None: {}},
        "huge": 10**30,
    }
    parameters = values | {"code": Code()}
    ending, nb = execute("text = 0", f"print(ascii([{', '.join(parameters)}]))", parameters=parameters)
    assert ending.kind == "finished"
    assert printed(nb) == ascii([*values.values(), 5]) + "\n"


def test_traces_of_an_earlier_execution_are_dropped(execute):
    marker = new_markdown_cell("Failed", metadata={"tags": ["papermill-error-cell-tag"]})
    stale = new_code_cell("x = 'stale'", metadata={"tags": ["injected-parameters"]})
    old = new_code_cell("print('new')", outputs=[new_output("stream", text="old")], execution_count=9)
    ending, nb = execute(marker, "x = 'default'", stale, "raise KeyError(x)", old)
    assert ending.message == "cell 4 raised KeyError: 'default'"
    assert [cell.execution_count for cell in nb.cells if cell.cell_type == "code"] == [1, 2, None]
    assert printed(nb) == ""


def test_the_workspace_is_the_folder_and_the_root_is_importable_after_it(execute, root):
    (root / "both.py").write_text("home = 'root'")
    (root / "mine.py").write_text("home = 'root'")
    (root / "workspace/both.py").write_text("home = 'workspace'")
    before = os.getcwd(), dict(os.environ)  # noqa: PTH109
    _, nb = execute("import both, mine, os\nprint(both.home, mine.home, os.getcwd())")
    assert printed(nb) == f"workspace root {root / 'workspace'}\n"
    assert (os.getcwd(), dict(os.environ)) == before  # noqa: PTH109


def test_a_project_module_wins_over_one_on_pythonpath(execute, root):
    (elsewhere := root / "elsewhere").mkdir()
    for path in (root / "mine.py", elsewhere / "mine.py", elsewhere / "theirs.py"):
        path.write_text(f"home = {path.parent.name!r}")
    (root / "wave.py").write_text("home = 'root'")  # a root on PYTHONPATH goes before the standard library
    folders = os.pathsep.join([str(elsewhere), str(root), os.environ.get("PYTHONPATH", "")])
    _, nb = execute(
        "import mine, theirs, wave\nprint(mine.home, theirs.home, wave.home)",
        environment={"PYTHONPATH": folders},
    )
    assert printed(nb) == f"{root.name} elsewhere root\n"


@forks
def test_a_project_module_wins_over_a_library_that_would_be_preloaded(execute, root):
    for name in ("yaml", "idna"):  # requests brings in idna
        (root / f"{name}.py").write_text("mine = True")
    ending, nb = execute("import yaml, idna\nprint(yaml.mine, idna.mine)", preload=("requests",))
    assert ending.kernel["start"] == "cold"
    assert printed(nb) == "True True\n"


@forks
def test_only_known_libraries_are_imported_before_the_fork(execute):
    look = "import sys\nprint([name in sys.modules for name in ('yaml', 'tabnanny', 'wave', 'numpy')])"
    later = "import tabnanny, yaml, os\nos.environ['OMP_NUM_THREADS'] = '1'\nif 0:\n    import numpy"
    _, nb = execute(look, later, kernel="warm", preload=("wave", "no.such.module"))
    assert printed(nb) == "[True, False, True, False]\n"


def test_variables_are_set_before_python_starts_on_top_of_the_current_ones(run, monkeypatch):
    monkeypatch.setenv("LATE", "yes")
    _, nb = run(
        "import os, sys\nprint(sys.flags.optimize, os.environ['LATE'])", environment={"PYTHONOPTIMIZE": "1"}
    )
    assert printed(nb) == "1 yes\n"


DRAW = "import random, numpy.random\nprint(random.random(), numpy.random.rand())"


def test_a_seed_gives_the_same_numbers_on_any_kernel(run):
    import numpy as np

    _, nb = run(DRAW, seed=2**40 + 7)
    assert printed(nb) == f"{random.Random(2**40 + 7).random()} {np.random.RandomState(7).rand()}\n"
    assert [cell.execution_count for cell in nb.cells] == [1]


@forks
def test_forked_kernels_without_a_seed_draw_different_numbers(execute):
    runs = [execute(DRAW) for _ in range(2)]
    assert {ending.kernel["start"] for ending, _ in runs} == {"warm"}
    numbers = [printed(nb).split() for _, nb in runs]
    assert [len(set(column)) for column in zip(*numbers, strict=True)] == [2, 2]


@pytest.mark.model
def test_torch_is_seeded_and_its_threads_work(run):
    import torch

    _, nb = run(
        "import torch\nprint(torch.rand(1).item()); torch.ones(500, 500) @ torch.ones(500, 500);", seed=3
    )
    assert printed(nb) == f"{torch.rand(1, generator=torch.Generator().manual_seed(3)).item()}\n"


# Kernelspecs


@pytest.mark.parametrize("kernelspec", [None, PYTHON3 | {"name": "conda-env-gone"}])
def test_an_absent_python_kernel_gives_the_current_interpreter(kernelspec):
    choice = choose_kernel(notebook("1", kernelspec=kernelspec), "auto")
    assert (choice.name, choice.spec) == ("python3", None)
    assert choice.note.endswith("ran on the current interpreter")


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))

    def install(name, language, *argv, **more):
        (folder := tmp_path / "kernels" / name).mkdir(parents=True)
        spec = {"argv": [*argv, "-f", "{connection_file}"], "language": language, "display_name": name}
        (folder / "kernel.json").write_text(json.dumps(spec | more))
        return {"name": name, "language": language, "display_name": name}

    return install


def test_python3_is_the_current_interpreter_whatever_is_installed(install):
    assert choose_kernel(notebook("1", kernelspec=install("python3", "python", "false")), "auto").spec is None


def test_another_python_kernel_starts_cold_from_its_spec(execute, install):
    spec = install("other", "python", sys.executable, "-m", "ipykernel_launcher", env={"FROM": "spec"})
    ending, nb = execute(
        "import os, random; print(os.environ['FROM'], random.random())", kernelspec=spec, seed=1
    )
    assert ending.kernel == {"start": "cold", "name": "other", "requested": "other"}
    assert printed(nb) == f"spec {random.Random(1).random()}\n"
    with pytest.raises(AdgtkError, match="'warm', but"):
        choose_kernel(notebook("1", kernelspec=spec), "warm")


def test_another_language_gets_papermills_translation(execute, install, root):
    echo = """
from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
class Echo(Kernel):
    implementation = implementation_version = banner = "echo"
    language_info = dict(name="R")
    async def do_execute(self, code, *_, **__):
        self.send_response(self.iopub_socket, "stream", dict(name="stdout", text=code))
        return dict(status="ok", execution_count=self.execution_count)
    async def do_shutdown(self, restart):
        open("asked to end", "w")
        __import__("os")._exit(0)
IPKernelApp.launch_instance(kernel_class=Echo)
"""
    ending, nb = execute(
        "", kernelspec=install("echo", "R", sys.executable, "-c", echo), parameters={"a": True}
    )
    assert (ending.kind, printed(nb)) == ("finished", "# Parameters\na = TRUE\n")
    assert (root / "workspace/asked to end").exists()


def test_what_cannot_work_is_refused_beforehand(monkeypatch):
    with pytest.raises(AdgtkError, match="julia kernel 'julia-9', which is not installed"):
        choose_kernel(notebook("1", kernelspec=PYTHON3 | {"name": "julia-9", "language": "julia"}), "auto")
    monkeypatch.setattr(kernelspecs, "CAN_FORK", False)
    choose_kernel(notebook("1"), "auto")
    with pytest.raises(AdgtkError, match="only on Linux"):
        choose_kernel(notebook("1"), "warm")


def test_a_kernel_that_cannot_start_is_not_the_notebooks_fault(kernels, job, install):
    spec = install("broken", "python", "no-such-python")
    ending = kernels.execute(job("1", kernelspec=spec, started=pytest.fail))
    assert ending.kind == "no_kernel"
    assert "cannot start 'no-such-python'" in ending.message
    ending = kernels.execute(job("1", environment={"PYTHONHASHSEED": "wrong"}, started=pytest.fail))
    assert ending.kind == "no_kernel"
    assert "PYTHONHASHSEED" in ending.traceback


# Notebooks that misbehave


@pytest.mark.parametrize(
    ("code", "error_type", "words"),
    [
        ("import sys; sys.exit(0)", "SystemExit", "cell 3 called sys.exit(0)"),
        ("exit()", "SystemExit", "cell 3 called sys.exit()"),
        ("%nosuchmagic", "UsageError", "cell 3 raised UsageError: Line magic function `%nosuchmagic`"),
        ("input()", "StdinNotImplementedError", "cell 3 called input()"),
        ("import os; os._exit(1)", "KernelDied", "died in cell 3: it exited with status 1"),
    ],
)
def test_an_early_end_names_the_cell_and_the_cause_on_top_of_the_notebook(execute, code, error_type, words):
    ending, nb = execute(
        "print('before')", new_markdown_cell("Text"), code, "print('after')", parameters={"a": 1}
    )
    assert (ending.kind, ending.error_type) == ("error", error_type)
    assert words in ending.message
    assert words in nb.cells[0].source
    assert "before" in printed(nb)
    assert "after" not in printed(nb)


def test_only_a_clean_exit_in_the_last_code_cell_is_a_finish(execute):
    assert execute("import sys; sys.exit(0)", "  ", new_markdown_cell("End"))[0].kind == "finished"
    assert execute("import sys; sys.exit(2)")[0].kind == "error"


def test_an_errors_text_stays_text(execute):
    assert "<script>" not in execute("raise ValueError('<script>')")[1].cells[0].source


def test_a_crash_leaves_no_process(run, root):
    ending, _ = run(ORPHAN, "import os; os.kill(os.getpid(), 9)")
    assert "SIGKILL" in ending.message
    assert not psutil.pid_exists(int((root / "workspace/orphan").read_text()))


def test_a_stop_ends_every_process_and_keeps_the_outputs_so_far(execute, root):
    def autosaved():
        path = root / "{out}.ipynb"
        return path.exists() and "42" in printed(nbformat.read(path, 4))

    ending, nb = execute(ORPHAN, "print(6 * 7, flush=True)\nwhile True: pass", should_stop=autosaved)
    assert (ending.kind, ending.message) == ("stopped", "stopped in cell 2")
    assert printed(nb) == "42\n"
    assert not psutil.pid_exists(int((root / "workspace/orphan").read_text()))


def test_a_stop_is_heard_while_the_kernel_starts(job, start):
    before = set(psutil.Process().children())
    looks = iter(range(100))
    with Kernels() as kernels:
        ending = kernels.execute(
            job("1", kernel=start, started=pytest.fail, should_stop=lambda: next(looks, 9) > 2)
        )
    assert ending.kind == "stopped"
    assert set(psutil.Process().children()) <= before


def test_exit_hooks_run_and_open_files_are_completed(execute, root):
    (root / "holder.py").write_text("import gzip\npacked = gzip.open('packed.gz', 'wt')")
    code = """
import atexit, holder, time, zipfile
from concurrent.futures import ThreadPoolExecutor
plain = open('plain.txt', 'w'); plain.write('cell')
atexit.register(lambda: (plain.write(' hook'), [print(i, flush=True) for i in range(500)]))
holder.packed.write('packed')
archive = zipfile.ZipFile('a.zip', 'w'); archive.writestr('a', 'zipped')
threads = ThreadPoolExecutor()
threads.submit(lambda: (time.sleep(0.3), plain.write(' thread')))
"""
    assert execute(code, ORPHAN)[0].kind == "finished"
    assert (root / "workspace/plain.txt").read_text() == "cell thread hook"
    assert gzip.decompress((root / "workspace/packed.gz").read_bytes()) == b"packed"
    assert zipfile.ZipFile(root / "workspace/a.zip").read("a") == b"zipped"
    assert not psutil.pid_exists(int((root / "workspace/orphan").read_text()))


GLUE = """
def glue(name, data, encoder):
    scrap = dict(name=name, data=data, encoder=encoder, version=1)
    display({f"application/scrapbook.scrap.{encoder}+json": scrap}, raw=True)
"""


def test_a_flood_is_capped_and_says_so_and_loses_no_scrap(execute, root):
    flood = "for i in range(50_000): print(i)"
    displays = "for i in range(1100): display(i)\nglue('score', {'a': 0.5}, 'json')"
    ending, nb = execute(GLUE, flood, displays, "display('x' * 21_000_000); glue('label', 'é', 'text')")
    assert (ending.kind, ending.scraps) == ("finished", {"score": {"a": 0.5}, "label": "é"})
    [text] = (output.text for output in nb.cells[1].outputs)
    start, end = text.split("\n[Output is capped: the middle of this text is not stored.]\n")
    whole = "".join(f"{number}\n" for number in range(50_000))
    assert (start, end) == (whole[:50_000], whole[-5_000:])
    assert "101 outputs" in nb.cells[2].outputs[-1].text
    assert (root / "{out}.ipynb").stat().st_size < 500_000


def test_cleared_output_does_not_count_against_the_cap(execute):
    code = "import IPython.display as d\nfor i in range(9): d.clear_output(True); print(str(i) * 20000)"
    assert printed(execute(code)[1]) == "8" * 20000 + "\n"


def test_an_updated_display_and_a_widget_count_against_the_cap(execute, root):
    update = "display('small', display_id=True).update('x' * 21_000_000)"
    _, nb = execute(update, "import ipywidgets\nipywidgets.Text().value = 'x' * 21_000_000")
    assert "Output is capped" in printed(nb)
    assert (root / "{out}.ipynb").stat().st_size < 500_000


def test_odd_outputs_do_not_end_the_run(execute):
    ending, nb = execute("display({'text/plain': 5}, raw=True)", "print('\\udc80 \\x00 fine')")
    assert ending.kind == "finished"
    assert "fine" in printed(nb)


def test_a_secret_reaches_no_file_no_ending_and_no_terminal(execute, root, capfd):
    cells = [
        f"{GLUE}import os, sys\nkey = os.environ['KEY']\nglue('key', key, 'text')",
        "for letter in key: print(end=letter, flush=True); print(end='.', file=sys.stderr, flush=True)",
        "print('x' * 49_990 + key + 'y' * 9000 + key + 'z' * 4_990)",
        "print(flush=True); print('x' * 99_990 + key + 'y' * 9000 + key + 'z' * 99_990)",
        "os.write(1, key.encode()); os.write(2, key.encode()); display({key: key})",
        f"raise ValueError(key)  # {SECRET}",
    ]
    ending, _ = execute(
        *cells, run_environment={"KEY": SECRET}, secrets=SECRETS, parameters={"given": SECRET}
    )
    seen = (root / "{out}.ipynb").read_text() + repr(ending) + "".join(capfd.readouterr())
    assert SECRET[:6] not in seen
    assert SECRET[-6:] not in seen
    assert ending.message == "cell 6 raised ValueError: [secret KEY]"
    assert seen.count("[secret KEY]") >= 8


def test_a_failed_save_is_raised_and_leaves_no_file(kernels, job, root):
    (root / "{out}.ipynb").mkdir()
    with pytest.raises(OSError, match="out"):
        kernels.execute(job("1"))
    assert sorted(path.name for path in root.iterdir()) == ["workspace", "{out}.ipynb"]


@pytest.mark.slow
def test_jsonschema_checks_iris_although_their_parsers_are_not_built_at_import():
    code = """
import sys, adgtk_nb.kernels.papermill_client, jsonschema
print('rfc3987_syntax' in sys.modules)
print([jsonschema.FormatChecker().conforms(text, 'iri') for text in ('http://localhost/a', 'no iri')])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n[True, False]\n"


# Many runs


def test_runs_at_once_do_not_clash(kernels, job, root):
    made = job("n = 0", "open('out.txt', 'w').write(str(n)); print(n)")

    def one(n):
        (folder := root / str(n)).mkdir()
        ending = kernels.execute(replace(made, parameters={"n": n}, workspace=folder, output=folder / "o"))
        return ending.kind, (folder / "out.txt").read_text(), printed(nbformat.read(folder / "o", 4))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(one, range(8))) == [("finished", str(n), f"{n}\n") for n in range(8)]


@forks
def test_runs_leave_no_descriptor_thread_or_process(job):
    me = psutil.Process()

    def held():
        gc.collect()
        return me.num_fds(), threading.active_count(), len(me.children())

    with Kernels() as first:
        first.execute(job("1"))
    before = held()
    with Kernels() as kernels:
        for code in ["1", "1 / 0", "import os; os._exit(1)"]:
            kernels.execute(job(code, output=None))
        kernels.execute(job("1", kernel="cold"))
    assert held() == before


@forks
def test_more_environments_than_servers_start_cold(job, monkeypatch):
    monkeypatch.setattr(pool, "MAX_SERVERS", 1)
    with Kernels() as kernels:
        starts = [kernels.execute(job("1", environment={"A": a})).kernel["start"] for a in "aba"]
        assert starts == ["warm", "cold", "warm"]


@forks
def test_a_dead_server_leaves_no_process_and_is_replaced(job, root):
    with Kernels() as kernels:
        ending = kernels.execute(job(ORPHAN + "import os, time; os.kill(os.getppid(), 9); time.sleep(60)"))
        until(lambda: not psutil.pid_exists(int((root / "workspace/orphan").read_text())))
        assert ending.message.startswith("the kernel died in cell 1: it got SIGKILL")
        assert kernels.execute(job("1")).kind == "finished"


@pytest.mark.parametrize(
    ("start", "moment"), [(STARTS[0], "starting"), *((each, "in a cell") for each in STARTS)]
)
def test_nothing_outlives_a_killed_caller(root, start, moment):
    source = notebook(ORPHAN, "open('looping', 'w')\nwhile True: pass")
    code = f"""
from pathlib import Path
from adgtk_nb.kernels import Kernels, NotebookJob
Kernels().execute(NotebookJob({source!r}, Path("out.ipynb"), Path(), Path(), kernel={start!r}))
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=root) as caller:
        try:
            descendants = psutil.Process(caller.pid).children
            until(descendants if moment == "starting" else (root / "looping").exists)
            processes = descendants(recursive=True)
        finally:
            caller.kill()
    until(lambda: not any(map(is_alive, processes)), 30)
    if moment == "in a cell":
        assert int((root / "orphan").read_text()) in [process.pid for process in processes]
        assert nbformat.read(root / "out.ipynb", 4).cells
