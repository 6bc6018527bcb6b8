"""The runner's side of the pytest driver. The side that runs next to the tests is in `execution.inside`."""
