"""Masks, signatures and generic lines."""

import pytest

from stackland.core.logs import mask_secrets, signature_of
from stackland.core.logs.cleaning import clean
from stackland.core.logs.signatures import says_nothing

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zq7" * 12
JWT = f"eyJ{BODY}.eyJ{BODY}.{BODY}-_x"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate"


@pytest.mark.parametrize(
    "template",
    [
        "ghp_{}",
        "ghs_12345_" + JWT,
        "ghs_" + BODY * 40,
        "github_pat_11A_{}",
        "AKIA" + "ZQ7" * 6,
        "aws_secret_access_key = {}",
        "xoxb-1-{}",
        "https://hooks.slack.com/services/T1/B1/{}",
        "hf_{}",
        "pypi-Ag{}",
        "npm_{}",
        JWT,
        "Authorization: Bearer {}",
        "'authorization': 'token {}'",
        "Basic {}==",
        "https://me:p@{}@example.com/a",
        "DB_PASSWORD={}",
        "password='two {}'",
        '{{"token": "{}"}}',
        "?sig={}&a=1",
        "--api-key {}",
        "['x', '--password', '{}']",
        "['curl', '-u', 'bob:two {}']",
        "curl -u bob:{} host",
        "curl --user=bob:{}",
        "DB_PASS={}",
        "MYSQL_PWD={}",
        "{{'DB_PASS': '{}'}}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY----- {}",
    ],
)
def test_secrets_are_masked(template):
    masked = mask_secrets(f"before {template.format(BODY)}")
    assert masked.startswith("before ")
    assert "zq7" not in masked.lower()


@pytest.mark.parametrize(
    "text",
    [
        "SyntaxError: Unexpected token: foo",
        "test_highs_and_lows",
        "assert token == 3",
        "Basic authentication failed",
        "https://example.com/@scope/name",
        "npm_config_cache is unset",
        "test_pass=ok PASS: 3 NUM_PASS=12 PWD=/src",
        "docker run -u 1000:1000 image",
        "python -u t.py::test_a",
    ],
)
def test_ordinary_text_is_not_masked(text):
    assert mask_secrets(text) == text


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("<Foo object at {}>", "0x7f3a2c001230", "0x55d0c0ffee10"),
        ("app.Cart@{} is empty", "1b6d3586", "4554617c"),
        ("no file /tmp/{}/a.txt", "tmpab_cdefg", "tmp12x9zzzz"),
        ("no file /tmp/pytest-of-ci/{}/test_a0/x", "pytest-1/popen-gw0", "pytest-22/popen-gw3"),
        ("worker (pid {}) died", "12", "4567"),
        ("cannot reach 127.0.0.1:{}", "40001", "51234"),
        ("gave up after {}", "1.52s", "30 seconds"),
        ("at {} it broke", "2026-01-01T10:00:00Z", "2026-02-03 11:12:13.5"),
        ("with seed={}", "1", "99"),
        ("a.cc:{}: error: x", "3:9", "41:2"),
        ("A.java:[{}] no symbol", "3,9", "41,2"),
        ('File "a.py", line {}', "3", "41"),
        (
            "Greatest absolute difference: {} (up to 1e-05 allowed)",
            "0.009 at index (1, 2)",
            "2.5e-3 at index (0, 0)",
        ),
        ("Mismatched elements: {}", "1 / 1000 (0.1%)", "7 / 1000 (0.7%)"),
        ("no file /tmp/pytest-of-ci/pytest-4/{}/x", "test_it0", "test_it12"),
        ("<MagicMock name='a.b' id='{}'> was not called", "140234", "139911"),
        ("<Process name='P-1' {} stopped>", "pid=12 parent=3", "pid=456 parent=78"),
        ("ProcessExitedException: process {} terminated", "0", "1"),
        ("closed by peer [127.0.0.1]:{}", "41234", "5000"),
        ("cannot connect to (127.0.0.1, {})", "29400", "29401"),
        ("cannot bind ('::1', {})", "29400", "29401"),
        (OUT_OF_MEMORY + " 2.00 GiB. GPU {} free", "0 has 1.2 GiB", "1 has 17 bytes"),
        (
            OUT_OF_MEMORY + " 2.00 GiB. GPU 0 has 1 GiB free. {}1 MiB is reserved but unallocated. If",
            "",
            "Process 12 has 70.00 GiB memory in use. ",
        ),
        ("{}KeyError: 1", "\x1b[31m", "2026-01-01T00:00:00.1Z "),
    ],
)
def test_volatile_parts_are_dropped(template, one, other):
    assert signature_of(template.format(one)) == signature_of(template.format(other))


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("assert {} == 4", "3", "5"),
        ("assert {} == 0.5", "0.25", "0.75"),
        ("expected {}", "1000000", "2000000"),
        ("expected {}", "5s", "6s"),
        ("flags are {}", "0xff", "0x7f"),
        ("exit status {}", "0xC0000005", "0xC0000409"),
        ("error {}: x", "C2065", "C2066"),
        ("shape {}", "(2, 3)", "(3, 2)"),
        ("no file /tmp/{}", "a.json", "b.json"),
        ("no file /tmp/tmpabcdefgh/{}", "a.json", "b.json"),
        ("Process {} died", "0", "1"),
        ("Greatest absolute difference: {}", "0.1", "nan"),
        ("Greatest absolute difference: {}", "1.2e-05", "0.5"),
        ("Greatest absolute difference: {}", "0.5", "73000.5"),
        ("Mismatched elements: {}", "1 / 1000 (0.1%)", "1000 / 1000 (100.0%)"),
        ("{}.cc:3: error: x", "a", "b"),
        ("bad value at {}", "0x10", "0x20"),
        ("assert {} == 0", "0x000000000001", "0x000000000002"),
        ("<Mock name='{}' id='140234'>", "a", "b"),
        ("no file /tmp/pytest-of-ci/pytest-4/test_it0/{}", "shard1", "shard2"),
        ("process 0 terminated with signal {}", "SIGSEGV", "SIGABRT"),
        ("bad slice x[::1, {}]", "1000", "2000"),
        (OUT_OF_MEMORY + " {} GiB. GPU 0 has 1.2 GiB free", "2.00", "200.00"),
        (OUT_OF_MEMORY + " 2.00 GiB. GPU 0 has 1.2 GiB free | {}", "KeyError", "OSError"),
        (OUT_OF_MEMORY + " 2.00 GiB. GPU 0 has 1 MiB reserved but unallocated. {}", "KeyError", "OSError"),
    ],
)
def test_what_tells_errors_apart_is_kept(template, one, other):
    assert signature_of(template.format(one)) != signature_of(template.format(other))


@pytest.mark.parametrize(
    "line",
    [
        "",
        "Error",
        "##[error]Process completed with exit code 1.",
        "Error: The process '/usr/bin/git' failed with exit code 128",
        "make[2]: *** [Makefile:3: all] Error 2",
        "make: *** Error 2",
        "ninja: build stopped: subcommand failed.",
        "[INFO] BUILD FAILURE",
        "The operation was canceled.",
        "3 failed",
        "=== 3 failed, 10 passed in 1.20s ===",
        "Tests failed",
        "exit status 1",
        "subprocess.CalledProcessError: Command '['make']' returned non-zero exit status 2.",
        "error: could not compile `demo` (lib) due to 2 previous errors",
        "collect2: error: ld returned 1 exit status",
    ],
)
def test_generic(line):
    assert says_nothing(clean(line))


@pytest.mark.parametrize(
    "line",
    [
        "Error: no such table: carts",
        "FAILED t.py::test_a",
        "KeyError: 3",
        "Build failed: b.h is missing",
        "2 errors in a.py",
    ],
)
def test_specific(line):
    assert not says_nothing(clean(line))
