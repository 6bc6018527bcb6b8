import pytest

from stackland_workers.runner.files import Trash
from tests.git.repos import Repo
from tests.support.gpus import fake_gpus
from tests.workers.runner.stand_in import StandIn


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "origin.git")
    yield repo
    repo.handle.free()


@pytest.fixture
def trash(tmp_path):
    trash = Trash(tmp_path / "trash")
    trash.start()
    yield trash
    trash.close()


@pytest.fixture
def service(repo):
    with StandIn(repo) as service:
        yield service


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    gpus = fake_gpus(tmp_path / "nvidia", 3)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in gpus.variables.items():
        monkeypatch.setenv(name, value)
    return gpus
