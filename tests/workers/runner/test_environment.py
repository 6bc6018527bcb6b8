import venv

import pytest

from stackland_workers.runner.environment import Environments
from stackland_workers.runner.execution import ExecutionFault
from stackland_workers.runner.gpus.pool import Gpus


def make_python(folder):
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "torch-2.13.0.dist-info").mkdir()
    return str(folder / "bin/python"), site


def test_the_digest_follows_what_is_installed_and_not_where(tmp_path):
    (python, site), (twin, _) = make_python(tmp_path / "one"), make_python(tmp_path / "twin")
    environments = Environments(list)
    before = environments.digest(python)
    assert environments.digest(twin) == before

    (site / "torch-2.13.0.dist-info").rename(site / "torch-2.14.0.dist-info")

    current = environments.current()
    assert current == {name: Environments(list).digest(name) for name in ("", python, twin)}
    assert current[python] != before


def test_the_digest_follows_the_driver_but_not_a_gpus_health(gpus):
    pool = Gpus(None, lambda: None)
    environments = Environments(lambda: pool.hardware)
    before = environments.digest("")

    gpus.break_gpu(0)
    pool.probe_idle(due_only=False)
    assert environments.digest("") == before

    gpus.install_driver("580.65.06")
    pool.probe_idle(due_only=False)
    assert environments.digest("") != before


def test_an_interpreter_that_has_gone_has_no_digest(tmp_path):
    python, _ = make_python(tmp_path / "one")
    environments = Environments(list)
    environments.digest(python)

    (tmp_path / "one").rename(tmp_path / "elsewhere")

    assert list(environments.current()) == [""]
    with pytest.raises(ExecutionFault):
        environments.digest(python)
