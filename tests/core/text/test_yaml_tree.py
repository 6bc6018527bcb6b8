import pytest
import yaml

from stackland.core.text import yaml_tree
from stackland.core.text.yaml_tree import YamlError, parse_yaml

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9))


@pytest.fixture(autouse=True, params=["libyaml if present", "pure Python"])
def _either_parser(request, monkeypatch):
    if request.param == "pure Python":
        monkeypatch.setattr(yaml_tree, "_LOADER", yaml.BaseLoader)


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"a: 1\nb: 2\na: 3\n", 3, "duplicate key 'a'"),
        (b"a:\n\t- b\n", 2, "tabs"),
        (b"a:\n- b\n\t- c\n", 3, "tabs"),
        (b"a:\n- *\n", 2, "needs quotes"),
        (b"a:\n- **/b.py\n", 2, "needs quotes"),
        (b"a:\n- *md\n", 2, "needs quotes"),
        (b"a:\n- !docs\n", 2, "needs quotes"),
        (b"a:\n- @reviewer\n", 2, "cannot start with @"),
        (b"a: 1\nb: 'open\nc: 2\n", 2, "never closed"),
        (b"a: 1\nb\nc: 2\n", 2, "check the colon"),
        (b"a: 1\n---\nb: 2\n", 3, "second YAML document"),
        (b"a: 1\nb: \xe9\n", 2, "UTF-8"),
        (b"a: 1\nb: \x1b\n", 2, "control character"),
        ("a: ééé\n\x1b\n".encode(), 2, "control character"),
        *(("a: 1\n".encode(encoding), 1, "save it as UTF-8") for encoding in ("utf-16-le", "utf-32")),
        pytest.param(b"[" * 100, 1, "nested", id="deep"),
        pytest.param(BOMB.encode(), 6, "aliases", id="alias bomb"),
        pytest.param(b"#" * 2_000_000, None, "larger", id="large"),
    ],
)
def test_mistake_has_its_line_and_cause(data, line, cause):
    with pytest.raises(YamlError, match=cause) as caught:
        parse_yaml(data)

    assert caught.value.line == line


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_and_pasted_spaces_read_like_clean_text(encoding):
    assert parse_yaml("a:\r\n\u00a0 - é\r\n\t\r\n".encode(encoding)) == parse_yaml("a:\n  - é\n".encode())


def test_own_keys_win_over_merged_ones():
    merged = parse_yaml(b"a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\n").get("b")

    assert (merged.get("x").text, merged.get("y").text) == ("1", "3")
