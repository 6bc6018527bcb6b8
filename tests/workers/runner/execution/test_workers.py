"""Which tests share a process, and when fixtures are torn down."""

import subprocess

import pytest

from stackland_workers.runner.execution import ExecutionFault
from tests.support.programs import require_program

CONFTEST = """
    import os
    import pytest

    def note(text):
        with open("events", "a") as file:
            print(text, file=file)

    @pytest.fixture(scope="session", autouse=True)
    def session():
        note("session up")
        yield
        note("session down")
        assert not os.path.exists("break-session")

    @pytest.fixture(scope="module")
    def module(request):
        yield
        note(f"{request.module.__name__} down")
        assert request.module.__name__ != "test_leaky"

    @pytest.fixture(autouse=True)
    def each(request):
        note(request.node.name)

    def pytest_runtest_teardown(nextitem):
        assert nextitem is None or isinstance(nextitem, pytest.Item)
"""


def events(shard):
    return (shard.checkout / "events").read_text().splitlines()


def test_one_session_serves_every_piece_until_a_test_fails(shard):
    shard.start(
        {
            "conftest.py": CONFTEST,
            "a/conftest.py": "import pytest\n@pytest.fixture\ndef local(): ...",
            "a/test_a.py": "def test_1(module, local): ...\ndef test_2(module): ...",
            "a/test_b.py": "def test_3(local): ...",
            "test_leaky.py": "def test_4(module): ...\ndef test_5(module): ...",
        }
    )

    shard.discover()
    shard.run("a/test_a.py::test_2", "a/test_a.py::test_1")
    shard.collect("test_leaky.py")
    results = shard.run("a/test_b.py::test_3", "test_leaky.py::test_4", "test_leaky.py::test_5")
    results |= shard.run("a/test_a.py::test_1")
    shard.close()

    assert [result.outcome for result in results.values()] == ["passed", "passed", "failed", "passed"]
    assert "In teardown" in results["test_5"].detail
    assert events(shard) == [
        *("session up", "test_2", "test_1", "test_a down"),
        *("test_3", "test_4", "test_5", "test_leaky down", "session down"),
        *("session up", "test_1", "test_a down", "session down"),
    ]


def test_a_fresh_piece_has_its_own_process_which_outlasts_a_failure(shard):
    shard.start({"conftest.py": CONFTEST, "test_a.py": "def test_ok(): ...\ndef test_bad(): assert 0"})
    ok, bad = "test_a.py::test_ok", "test_a.py::test_bad"

    shard.run(ok)
    results = list(shard.perform(bad, bad, ok, fresh=True))
    shard.run(ok)

    assert [(result.outcome, result.after) for result in results] == [
        ("failed", ()),
        ("failed", (bad,)),
        ("passed", ()),
    ]
    assert events(shard) == [
        *("session up", "test_ok", "session down"),
        *("session up", "test_bad", "test_bad", "test_ok", "session down"),
        *("session up", "test_ok"),
    ]


def test_a_failed_session_teardown_is_charged_to_the_session_and_not_to_a_test(shard):
    shard.start({"conftest.py": CONFTEST, "break-session": "", "test_a.py": "def test_ok(): ..."})

    results = [shard.run("test_a.py::test_ok", fresh=fresh)["test_ok"] for fresh in (True, False)]
    shard.close()

    assert [result.outcome for result in results] == ["passed", "passed"]
    assert [(end.fresh, end.failure.after) for end in shard.ends] == [
        (True, ("test_a.py::test_ok",)),
        (False, ("test_a.py::test_ok",)),
    ]
    assert "FAILED the end of pytest's session" in shard.log


def test_a_file_that_must_be_alone_never_meets_another(shard):
    def avoiding(other):
        check = f"assert 'test_{other}' not in sys.modules"
        return f"import sys\n{check}\ndef test_without_{other}(): {check}"

    files = {"test_alone.py": avoiding("shared"), "test_shared.py": avoiding("alone")}
    shard.start(files, alone=("test_al*.py",))

    shard.assert_passes(2)


def test_a_file_is_not_blamed_for_what_a_test_did_before_its_import(shard):
    dirty = "import os\ndef test_a(): os.environ['DIRTY'] = '1'"
    shard.start({"test_a.py": dirty, "test_b.py": "import os\nassert 'DIRTY' not in os.environ"})

    shard.run("test_a.py::test_a")

    assert shard.collect("test_b.py")["test_b.py"].failure is None


def test_a_piece_can_follow_one_that_was_abandoned(shard):
    shard.start({"test_a.py": "def test_1(): ...\ndef test_2(): ...", "test_b.py": "def test_3(): ..."})

    next(shard.perform("test_a.py::test_1", "test_a.py::test_2"))

    assert shard.run("test_b.py::test_3")["test_3"].outcome == "passed"


HEAVY = "import os\nPID = os.getpid()\n"
TEST_HEAVY = """
    import os, sys

    def test_forked():
        assert sys.modules["heavy"].PID == os.getppid()

    def test_fresh():
        assert sys.modules["heavy"].PID == os.getpid()
"""


def test_preloads_are_imported_before_the_fork(shard):
    shard.start({"heavy.py": HEAVY, "test_a.py": TEST_HEAVY}, preload=("heavy",))

    assert shard.run("test_a.py::test_forked")["test_forked"].outcome == "passed"


def test_a_preload_that_initialises_cuda_is_never_forked(shard):
    cuda = "import sys, types\nsys.modules['torch.cuda'] = types.SimpleNamespace(is_initialized=lambda: True)"
    shard.start({"heavy.py": HEAVY + cuda, "test_a.py": TEST_HEAVY}, preload=("heavy",))

    assert shard.run("test_a.py::test_fresh")["test_fresh"].outcome == "passed"
    assert "Importing heavy initialised CUDA" in shard.log


@pytest.mark.parametrize(("call", "test"), [("", "test_forked"), (".cuInit(0)", "test_fresh")])
def test_the_driver_is_asked_whether_it_was_initialised(shard, call, test):
    shard.write(
        {"cuda.c": "int s = 3; int cuInit(int f) { return s = 0; } int cuDeviceGetCount() { return s; }"}
    )
    build = [require_program("cc"), "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "fake.so", "cuda.c"]
    subprocess.run(build, cwd=shard.checkout, check=True)
    load = f"import ctypes\nctypes.CDLL('./fake.so'){call}"
    shard.start({"heavy.py": HEAVY + load, "test_a.py": TEST_HEAVY}, preload=("heavy",))

    assert shard.run(f"test_a.py::{test}")[test].outcome == "passed"


def test_a_preload_that_the_change_broke_fails_the_files_that_need_it(shard):
    shard.start({"heavy.py": "1 / 0", "test_a.py": "import heavy"}, preload=("heavy",))

    failure = shard.collect("test_a.py")["test_a.py"].failure

    assert (failure.error, failure.path) == ("ZeroDivisionError: division by zero", "heavy.py")
    assert "Could not preload heavy" in shard.log


def test_an_interpreter_without_a_working_pytest_is_a_fault_of_the_set_up(shard):
    with pytest.raises(ExecutionFault, match="could not start pytest: ImportError: gone") as raised:
        shard.start({"pytest.py": "raise ImportError('gone')"})

    assert raised.value.fault.cause == "setup"
