"""Parse method specs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cupcf_cli.config.method_spec import parse_method_spec
from cupcf_cli.errors import CupcfError
from cupcf_cli.experiment.method_builder import MethodBuilder
from support.samples import build_method


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cupfc", "Did you mean 'cupcf'?"),
        ("cupcf:k", "key=value"),
        ("cupcf:k=1,k=2", "given twice"),
        ("cupcf:k=1.5", "whole number"),
        ("bias:k=5", "no option 'k'"),
        ("pearson:threshold=75", "Lower the threshold"),
        ("pearson:threshold=nan", "finite"),
        ("cupcf:tune=mae", "needs a grid"),
        ("blend:of=bias", "two members"),
        ("blend:of=bias+cos(k=1/2)", "needs tune"),
        ("blend:of=bias+cos(k=1", "brackets"),
        ("blend:of=bias+cos(k=1),k=2", "no option 'k'"),
    ],
)
def test_invalid_method_spec_is_rejected(cupcf, text, message):
    assert message in cupcf.read_error("evaluate --method", text)


def test_cupcf_spec_composes_nhsm_and_pearson():
    assert build_method("cupcf:k=5").methods == [
        build_method("nhsm:k=5,select=global"),
        build_method("pearson: k = 5, select=global"),
    ]
    assert build_method("cf") == build_method("pearson:k=all")


SPEC_TOKENS = [
    *("cupcf", "blend", "mf", "cos", "of=", "k=", "tune=mae", "threshold=", "all", "1", "-1e9", "nan", "²"),
    *":,/+()= ",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(SPEC_TOKENS), max_size=14).map("".join))
def test_any_method_spec_parses_or_raises_a_cupcf_error(text):
    try:
        outcome = MethodBuilder().build([parse_method_spec(text)])[0].label
    except CupcfError as error:
        outcome = str(error)
    assert outcome.strip().startswith(("Method ", "cupcf", "blend", "mf", "cos"))
