"""A plug-in's name takes precedence over a built-in's, with a note."""

import logging
from pathlib import Path

import numpy as np
import pytest

import cupcf_cli as cf

SOURCES = {
    "measure": '@cf.measure("NAME")\ndef custom(p):\n    return p.count\n',
    "predictor": '@cf.predictor("NAME")\ndef custom(p):\n    return p.u.mean + 0.5\n',
    "method": (
        '@cf.method("NAME")\nclass Custom:\n    def __init__(self, train): pass\n'
        "    def predict(self, users, items): return np.full(len(users), 2.0)\n"
    ),
}


def write_plugin(kind, name, path="custom.py"):
    Path(path).write_text("import numpy as np\nimport cupcf_cli as cf\n" + SOURCES[kind].replace("NAME", name))
    return path


def get_mae(data, method, **settings):
    return cf.evaluate(data=data, methods=method, folds=2, ranking="none", **settings).compare().mae[0]


@pytest.mark.parametrize(
    ("kind", "name", "template"),
    [
        ("measure", "pearson", "{}"),
        ("measure", "mf", "blend:of=bias+{}"),
        ("method", "pearson", "{}"),
        ("predictor", "weighted", "cos:predictor={}"),
    ],
)
def test_plugin_file_overrides_a_built_in_with_one_note(cupcf, ratings_file, kind, name, template):
    method = template.format(name)
    expected = get_mae(ratings_file, template.format("custom"), plugins=write_plugin(kind, "custom"))
    assert get_mae(ratings_file, method, plugins=write_plugin(kind, name)) == expected != get_mae(ratings_file, method)
    command = f"evaluate --data {ratings_file} --plugin custom.py --method {method}"
    assert cupcf(command).stderr.count(f"'{name}' in custom.py takes precedence") == 1
    assert "takes precedence" in cupcf("methods --plugin custom.py").stderr
    assert cupcf(command, "--quiet").stderr == ""


@pytest.mark.parametrize("is_passed", [False, True])
def test_declaration_in_the_process_overrides_a_built_in(ratings_file, caplog, is_passed):
    @cf.method("bias")
    class Constant:
        def __init__(self, train):
            pass

        def predict(self, users, items):
            return np.full(len(users), 2.0)

    with caplog.at_level(logging.INFO, "cupcf"):
        model = cf.fit("bias", ratings_file, plugins=[Constant] if is_passed else [])
    assert model.predict([(2, 3)]).prediction[0] == 2
    assert caplog.text.count("takes precedence") == 1


@pytest.mark.parametrize(
    ("kind", "name", "method"),
    [("measure", "pearson", "cupcf"), ("method", "bias", "cupcf-plus"), ("predictor", "centred", "cupcf")],
)
def test_built_in_keeps_its_own_members(ratings_file, kind, name, method):
    assert get_mae(ratings_file, method, plugins=write_plugin(kind, name)) == get_mae(ratings_file, method)


@pytest.mark.parametrize("name", ["custom", "pearson"])
def test_two_plugins_of_one_name_are_rejected(cupcf, name):
    write_plugin("measure", name, "first.py")
    write_plugin("method", name, "second.py")
    message = cupcf.read_error("methods --plugin first.py --plugin second.py")
    assert "a measure in first.py and a method in second.py" in message


def test_published_values_carry_the_override_note_in_a_saved_run(cupcf, ratings_file):
    write_plugin("measure", "pearson")
    Path("paper.csv").write_text("method,fold,metric,value\npearson,,mae,1.2\n")
    cupcf(f"evaluate --data {ratings_file} --plugin custom.py --method pearson --published paper.csv --out run --quiet")
    assert "takes precedence" in " ".join(Path("run/tables.md").read_text().split())


def test_latest_declaration_of_a_name_in_the_process_applies(ratings_file):
    def declare_measure():
        cf.measure("custom")(lambda p: p.count)

    declare_measure()
    expected = get_mae(ratings_file, "custom")
    cf.method("custom")(type("Unusable", (), {"predict": None}))
    declare_measure()
    assert get_mae(ratings_file, "custom") == expected
