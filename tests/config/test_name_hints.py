"""Other tools' names give errors that give the local name, and a suggestion never names a different algorithm."""

from pathlib import Path

import pytest

import cupcf_cli as cf
from cupcf_cli.config.name_hints import FOREIGN_NAMES, NameKind, suggest_typo_correction
from cupcf_cli.config.schema import SETTINGS
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.experiment.built_in import create_built_in_registry

METHOD_NAMES = {
    "pcc": "pearson",
    "CPCC": "cpc",
    "spearman": "src",
    "srcc": "src",
    "acos": "adjusted-cosine",
    "ubcf": "user-knn",
    "ibcf": "item-knn",
    "SVD": "mf",
    "als": "ials",
    "wrmf": "ials",
}
OPTION_NAMES = [
    ("mf", "regularization", "penalty"),
    ("ease", "reg", "penalty"),
    ("ials", "iterations", "epochs"),
    ("mf", "rounds", "epochs"),
    ("bayes-mf", "sweeps", "epochs"),
    ("bpr", "lr", "learning_rate"),
    ("bpr", "rate", "learning_rate"),
    ("ials", "alpha0", "unobserved"),
    ("rp3beta", "topK", "k"),
    ("mf", "random_state", "seed"),
    ("bias", "reg", "penalty"),
]
SETTING_NAMES = {
    "test_size": "holdout",
    "random_state": "seed",
    "n_splits": "folds",
    "n_jobs": "jobs",
    "min_interactions": "core",
    "relevance_threshold": "like",
}


def get_config_error(cupcf, text):
    Path("config.yaml").write_text(text)
    return cupcf.read_error("evaluate config.yaml")


def get_api_error(**settings):
    with pytest.raises(cf.ConfigError) as caught:
        cf.evaluate(**settings)
    return str(caught.value)


@pytest.mark.parametrize(("name", "expected"), METHOD_NAMES.items())
def test_foreign_method_name_gives_the_local_name_by_every_route(cupcf, name, expected):
    messages = [
        cupcf.read_error(f"evaluate --method {name}:k=5"),
        cupcf.read_error(f"evaluate {name}"),
        cupcf.read_error(f"methods {name}"),
        cupcf.read_error(f"predict --top 1 --method blend:of=bias+{name}"),
        get_config_error(cupcf, f"methods: [{{name: {name}}}]"),
        get_api_error(methods=name),
    ]
    for message in messages:
        assert f"Use '{expected}' instead" in message


@pytest.mark.parametrize(("method", "name", "expected"), OPTION_NAMES)
def test_foreign_option_name_gives_the_local_name_by_every_route(cupcf, method, name, expected):
    messages = [
        cupcf.read_error(f"evaluate --method {method}:{name}=1"),
        cupcf.read_error(f"evaluate --method {method}:{name}=1..9 --trials 2"),
        cupcf.read_error(f"evaluate --method {method} --option {name}=1"),
        cupcf.read_error(f"evaluate --method blend:of=popular+{method}({name}=1)"),
        get_config_error(cupcf, f"methods: [{method}]\noptions: {{{name}: 1}}"),
        get_api_error(methods={"name": method, name: 1}),
    ]
    for message in messages:
        assert f"'{expected}'" in message


@pytest.mark.parametrize(("name", "expected"), SETTING_NAMES.items())
def test_foreign_setting_name_gives_the_local_name_by_every_route(cupcf, name, expected):
    assert f"Use --{expected} " in cupcf.read_error(f"evaluate --{name.replace('_', '-')} 2")
    assert f"Use --{expected} " in cupcf.read_error(f"compare --{name}=2")
    assert f"Use --{expected} " in get_config_error(cupcf, f"{name}: 2")
    assert f"Use --{expected} " in get_config_error(cupcf, f"data: [{{path: a.csv, {name}: 2}}]")
    assert f"Use {expected}= " in get_api_error(**{name: 2})


def test_option_given_as_a_setting_names_the_option(cupcf):
    assert "--option epochs=VALUE" in cupcf.read_error("evaluate --method mf --rounds 3")
    assert "options='penalty=VALUE'" in get_api_error(methods="mf", reg=3)


@pytest.mark.parametrize("arguments", ["--metric HR@10", "--metric hit", "--method cosine:k=1/2,tune=hit@5"])
def test_foreign_metric_name_gives_the_local_name(cupcf, arguments):
    assert "Use 'hit_rate' instead" in cupcf.read_error(f"evaluate {arguments}")


def test_recommend_command_names_predict(cupcf):
    assert "Use 'predict' instead. With --top N" in cupcf.read_error("recommend --data a.csv")


def test_hints_name_only_what_exists_and_shadow_nothing(cupcf):
    options = {name for definition in create_built_in_registry().values() for name in definition.method.get_params()}
    known_names = {NameKind.OPTION: options, NameKind.SETTING: {*SETTINGS, "jobs"}, NameKind.METRIC: METRICS}
    for entry in FOREIGN_NAMES:
        if entry.kind in known_names:
            assert entry.local_name in known_names[entry.kind]
            assert not set(entry.spellings) & set(known_names[entry.kind])
        elif entry.kind is NameKind.METHOD:
            message = cupcf.read_error(f"methods {entry.spellings[0]}")
            assert ("no equivalent" in message) == (entry.local_name not in create_built_in_registry())


@pytest.mark.parametrize(
    "name",
    [
        "sasrec",
        "ncf",
        "lightgcn",
        "knn",
        "svd++",
        "fslim",
        "eals",
        "vbpr",
        "cmeans",
        "bayes-fm",
        "item-gnn",
        "ra-pcc",
        "cupcf+",
        "rp2beta",
        "wjmsd",
        "fm",
        "pmf",
    ],
)
def test_correct_typo_offers_no_different_algorithm(name):
    assert suggest_typo_correction(name, create_built_in_registry().keys() - {name}, "none") == "none"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("peason", "pearson"),
        ("paerson", "pearson"),
        ("pearsen", "pearson"),
        ("jacard", "jaccard"),
        ("nshm", "nhsm"),
        ("slimm", "slim"),
        ("ItemKNN", "item-knn"),
        ("centered-cosine", "centred-cosine"),
    ],
)
def test_correct_typo_fixes_one_typing_error(name, expected):
    assert suggest_typo_correction(name, create_built_in_registry()) == f"Did you mean '{expected}'?"


@pytest.mark.parametrize(("name", "expected"), [("rate", "learning_rate"), ("rounds", "epochs"), ("reg", "penalty")])
def test_method_class_keyword_gives_the_local_name(name, expected):
    with pytest.raises(cf.ConfigError, match=f"Use '{expected}' instead"):
        cf.methods.BPR(**{name: 1})


def test_unknown_reference_suggests_no_different_algorithm(cupcf, ratings_file):
    assert "Did you mean" not in cupcf.read_error(
        f"compare --data {ratings_file} --method msd --method bias --reference svd"
    )
