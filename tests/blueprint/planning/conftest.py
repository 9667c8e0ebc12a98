import shutil

import pytest
from support import CASES, scenario, write

from adgtk_nb import Project

COMPONENTS = """
    from adgtk_nb import register_to_factory

    @register_to_factory(factory_id="words", group="splitter")
    class Words:
        def __init__(self, lower: bool = False, most: int = 5): ...

    @register_to_factory(factory_id="letters", group="splitter")
    class Letters:
        def __init__(self, lower: bool = True): ...

    @register_to_factory(factory_id="sized", group="splitter")
    class Sized:
        def __init__(self, size: int): ...

    class Splitter:
        group = "splitter"

    @register_to_factory(factory_id="split")
    class Split:
        def __init__(self, splitter: Splitter, rounds: int = 1): ...
        def run_scenario(self, result_folders): ...

    @register_to_factory(factory_id="echo")
    class Echo:
        def __init__(self, model: str = "m", loud: bool = False): ...
        def solve(self, task): ...
"""
EVALUATORS = """
    from adgtk_nb import register_to_factory

    @register_to_factory
    def short(task, answer, most: int = 5): ...

    @register_to_factory
    def lonely(answer): ...
"""
DIMENSIONS = """
    {kind: dimension, id: threads, source: env.OMP_NUM_THREADS, type: int, minimum: 1}
    ---
    {kind: dimension, id: debug, source: env.DEBUG, type: bool}
    ---
    {kind: dimension, id: deep, source: scenario.depth, values: [1, 2, 3], default: 2}
    ---
    {kind: dimension, id: who, source: agent.id, values: [echo, noop]}
    ---
    {kind: dimension, id: nucleus, source: agent.config.top_p, controllable: false}
    ---
    {kind: runtime, id: switch, base_url: "http://127.0.0.1:9/v1",
     capabilities: {per_run_plugin_control: partial}}
"""


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    """The lab, with components and a dimension of every source. Tests write only blueprints/b.yaml in it."""
    root = shutil.copytree(CASES / "lab", tmp_path_factory.mktemp("shared") / "lab")
    write(root, "bootstrap.py", "import parts, graders")
    write(root, "parts.py", COMPONENTS)
    write(root, "graders.py", EVALUATORS)
    write(root, "registry/more.yaml", DIMENSIONS)
    bare = "lr = 0.1\npart = None\nlayers = [1]\nbaseline = 0\nfast = True\ntag: str = 'a'"
    scenario(root, "bare", parameters=bare)
    scenario(root, "wide", parameters="\n".join(f"p{n}: int = 0" for n in range(40)))
    return Project(root)


@pytest.fixture
def rich(shared_lab, tmp_path):
    """A copy of it that a test may edit."""
    leftovers = shutil.ignore_patterns("b.yaml", "__pycache__")
    return Project(shutil.copytree(shared_lab.root, tmp_path / "rich", ignore=leftovers))


@pytest.fixture
def plan(request):
    """Plans the text of a blueprint file, in `rich` if the test uses that."""
    lab = request.getfixturevalue("rich" if "rich" in request.fixturenames else "shared_lab")
    return lambda text: lab.plan(write(lab.root, "blueprints/b.yaml", text))
