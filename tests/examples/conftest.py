import shutil

import pytest
from support import new_project

from adgtk_nb import Project


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    return new_project(tmp_path_factory.mktemp("examples"))


@pytest.fixture
def project(examples, tmp_path):
    return Project(shutil.copytree(examples, tmp_path / "project"))
