import pytest

from stackland_workers.runner.gpus.driver import why_too_old


@pytest.mark.parametrize(
    ("driver", "driver_cuda", "cuda", "needed"),
    [
        ("570.124.06", None, "13.0", "driver 580 or later"),
        ("580.65.06", None, "13.2", ""),
        ("520.61.05", None, "12.8", "driver 525 or later"),
        ("535.183.01", 12, "12.8", ""),
        ("570.124.06", 13, "13.0", ""),  # with NVIDIA's compatibility package
        ("590.44.01", 13, "14.0", "a newer driver"),
        ("470.82.01", 11, "", ""),
        ("", None, "13.0", ""),
    ],
)
def test_a_driver_must_run_the_major_version_that_torch_was_built_for(driver, driver_cuda, cuda, needed):
    problem = why_too_old(driver, driver_cuda, cuda)

    assert f"needs {needed}" in problem if needed else problem == ""
