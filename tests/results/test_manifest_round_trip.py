"""Descriptions and records survive `run.json`, in the current layout and in the one with packed fold numbers."""

import json

import cupcf_cli as cf
from cupcf_cli.results.descriptions import FoldId
from cupcf_cli.results.manifest import decode_run, encode_run
from cupcf_cli.results.migrations.manifest import migrate_manifest
from cupcf_cli.results.records import SearchDomain
from support.samples import ROOT


def test_decode_run_inverts_encode_run(ratings_file):
    run = cf.evaluate(data=ratings_file, methods="cos:k=2/5,tune=mae", folds=2, seed=[7, 3], negatives=2).run
    (expected,) = run.conditions
    (actual,) = decode_run(json.loads(json.dumps(encode_run(run)))).conditions
    assert list(actual.split.folds) == [(7, 1), (7, 2), (3, 1), (3, 2)]
    for name in ("labels", "data", "split", "choices", "trials"):
        assert getattr(actual, name) == getattr(expected, name)


def test_migrate_manifest_unpacks_seeds_and_parses_descriptions():
    manifest = json.loads((ROOT / "tests/stored/format-3/run/run.json").read_text())
    manifest["split"] |= {"seeds": [7, 3], "folds_per_seed": 5, "folds": [2, 7], "fold_fingerprints": ["aa", "bb"]}
    manifest["split"]["negatives"] = "99 sampled items (seeds 7, 3)"
    manifest["choices"] = [{"method": "cos", "fold": 7, "chosen": "k=2", "searched": "k=2..500,vote=a/b"}]
    manifest["timings"] = [["cos", 7, 0.1, 0.2]]
    condition = decode_run(migrate_manifest(manifest)).conditions[0]
    assert condition.split.folds == {FoldId(7, 2): "aa", FoldId(3, 2): "bb"}
    assert condition.split.negatives.identifier == "99"
    assert condition.timings == [("cos", FoldId(3, 2), 0.1, 0.2, "")]
    (choice,) = condition.choices
    assert choice.fold == FoldId(3, 2)
    assert choice.search_space == (SearchDomain("k", ("2", "500"), True, True), SearchDomain("vote", ("a", "b")))
