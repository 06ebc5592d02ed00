"""Read config files, and override them with flags."""

import json
from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf

ALIAS_BOMB = "a: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 19)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fold: 3", "line 1: unknown key 'fold'. Did you mean 'folds'?"),
        ("seed: 1\nseed: 2", "line 2: the key 'seed' is repeated"),
        ("folds: five", "'folds': 'five' is not a valid whole number"),
        ("folds: 1", "'folds' must be at least 2"),
        ("folds: [3, 5]", "'folds' takes one plain value"),
        ("folds:", "'folds' has no value"),
        ("like: .nan", "'like'"),
        ("like: nan", "not a finite number"),
        ("scale: [5, 1]", "'scale' must give the lowest"),
        ("scale: 5", "needs two numbers"),
        ("rounding: halfup", "Did you mean 'half-up'?"),
        ("split: official\ngiven: 3", "'given' does not go with"),
        ("methods: []", "empty list"),
        ("methods: [{k: 3}]", "needs the key 'name'"),
        ("methods: [{name: cupcf, k: 0}]", "k: 0 is not in the range"),
        ("methods: [{name: cupcf, negative: drop}]", "Did you mean 'negatives'?"),
        ("plugins: [mine.py]", "never runs code"),
        ("data: !!python/object/apply:os.getcwd []", "is not allowed"),
        ("data: [unclosed", "not valid YAML"),
        ('encoding: "a\\0"', "not text"),
        ('data: "\\ud800"', "not text"),
        ('data: "\\UFFFFFFFF"', "not a character"),
        ("- a list", "must hold keys and values"),
        ("methods: &a [*a]", "past the limit"),
        pytest.param(ALIAS_BOMB, "past the limit", id="aliases"),
        pytest.param("data: " + "[" * 5000, "past the limit", id="nesting"),
        pytest.param("#" * 300_000, "past the limit", id="size"),
        pytest.param(
            f"methods: [{{name: cupcf, k: {list(range(1, 99))}, shrinkage: {list(range(99))}}}]",
            "limit of 1,000",
            id="grid",
        ),
    ],
)
def test_invalid_config_file_is_rejected(cupcf, text, message):
    Path("bad.yaml").write_text(text)
    error = cupcf.read_error("evaluate bad.yaml")
    assert "bad.yaml" in error
    assert message in error
    assert not Path("results").exists()


def test_config_paths_are_relative_to_the_file_and_flags_override_it(cupcf, ratings_file):
    Path("configs").mkdir()
    Path("configs/mine.yaml").write_bytes(
        b"\xef\xbb\xbfdata: ../small.csv\r\nfolds: 3\r\nmethods:\r\n- &near {name: pearson, k: 010, label: no}\r\n"
        b"- {<<: *near, label: also}\r\n- {name: blend, of: [bias, 'cos:k=2', {name: pip, k: 3}]}\r\n"
    )
    frame = cupcf.read_frame("evaluate configs/mine.yaml --folds 2")
    assert frame.method.unique().tolist() == ["no", "also", "blend:of=bias+cos(k=2)+pip(k=3)"]
    assert (
        frame[frame.method == "no"].value.tolist()
        == cupcf.read_frame(f"evaluate --data {ratings_file} --folds 2 --method pearson:k=10").value.tolist()
    )
    assert not Path("results").exists()
    cupcf("evaluate configs/mine.yaml --jobs 1")
    assert json.loads(Path("results/mine/run.json").read_text())["split"]["folds"] == [1, 2, 3]


@pytest.mark.parametrize("directory", ["OneDrive - University, City", "a) b+c=d ("])
def test_method_path_resolves_in_any_directory_and_keeps_its_label(cupcf, ratings_file, directory):
    Path(directory).mkdir()
    cupcf(f"evaluate --data {ratings_file} --folds 2 --method bias --predictions", f"{directory}/p.csv")
    Path(directory, "c.yaml").write_text(
        "data: ../small.csv\nfolds: 2\nranking: none\noptions: {path: p.csv}\nmethods:\n- bias\n- file\n"
        "- file:path=p.csv\n- {name: file, path: p.csv, method: bias}\n- blend:of=bias+file(path=p.csv)\n"
        "- {name: blend, of: [{name: file, path: p.csv}, bias]}\n"
    )
    cupcf("evaluate --out run", f"{directory}/c.yaml")
    errors = pd.read_csv("run/metrics.csv").query("metric == 'mae'").groupby("method", sort=False).value.mean()
    assert errors.index.tolist()[2:] == [
        "file:path=p.csv",
        "file:path=p.csv,method=bias",
        "blend:of=bias+file(path=p.csv)",
        "blend:of=file(path=p.csv)+bias",
    ]
    assert errors.tolist() == pytest.approx([errors["bias"]] * 6)
    assert directory not in Path("run/run.json").read_text()


def test_unquoted_options_in_a_flow_sequence_are_rejected(cupcf):
    Path("c.yaml").write_text("methods: [pearson:select=raters,negatives=drop]\n")
    assert "needs quotes" in cupcf.read_error("evaluate c.yaml")


@pytest.mark.parametrize(
    ("settings", "parameter"),
    [
        ({"folds": 1}, "folds"),
        ({"jobs": 0}, "jobs"),
        ({"split": "shufled"}, "split"),
        ({"split": "files"}, "split"),
        ({"cut": "soon"}, "cut"),
        ({"metric": "maee"}, "metric"),
        ({"options": "k"}, "options"),
        ({"data": {"path": "a.csv", "scale": [5, 1]}}, "data"),
        ({"split": "official", "given": 3}, "given"),
        ({"only_fold": 6}, "only_fold"),
        ({"core_of": "all"}, "core_of"),
    ],
)
def test_invalid_keyword_error_carries_its_parameter(settings, parameter):
    with pytest.raises(cf.ConfigError) as caught:
        cf.evaluate(**settings)
    assert caught.value.parameter == parameter


@pytest.mark.parametrize("setting", ["folds: 1", "only_fold: 6", "core_of: all", "split: files", "methods: [cupfc]"])
def test_invalid_config_file_error_starts_with_its_line(setting):
    Path("bad.yaml").write_text(f"seed: 1\n{setting}\n")
    with pytest.raises(cf.ConfigError, match=r"^bad\.yaml, line 2: "):
        cf.evaluate("bad.yaml")
