"""What runs next to the tests, on the suite's interpreter.

That may be Python 3.9 with pytest 7 and nothing else, so this package imports nothing of Stackland's
and refers to its own modules relatively: `main.py` loads it under a name that no test will use.
"""
