"""The Python API returns what the commands print, and accepts Python objects as data and methods."""

from pathlib import Path

import pandas as pd
import pytest
import scipy.sparse

import cupcf_cli as cf
from cupcf_cli.similarity import pearson
from support.samples import generate_rows, to_dataframe

ROWS = generate_rows(30, 20, seed=1)


def assert_frames_close(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-12)


def test_api_frames_have_the_layout_of_their_commands(cupcf, ratings_file):
    results = cf.evaluate(data=ratings_file, methods=["cupcf", "bias"], folds=3)
    line = f"--data {ratings_file}"
    assert_frames_close(results.metrics, cupcf.read_frame(f"evaluate {line} --method cupcf --method bias --folds 3"))
    results.save("run")
    assert_frames_close(
        cf.load_run("run").compare("rmse", "bias"), cupcf.read_frame("compare run --metric rmse --reference bias")
    )
    assert set(results.check("run", tolerance=0).status) == {"ok"}
    model = cf.fit("cupcf:k=5", ratings_file)
    line += " --method cupcf:k=5"
    Path("pairs.csv").write_text("1,2\n99,2\n")
    assert_frames_close(model.predict([("1", "2"), ("99", "2")]), cupcf.read_frame(f"predict {line} --pairs pairs.csv"))
    assert_frames_close(model.recommend(n=3), cupcf.read_frame(f"predict {line} --top 3"))
    assert_frames_close(model.similar(user="4"), cupcf.read_frame(f"similarity {line} --user 4"))
    assert_frames_close(model.similar(item="4", n=3), cupcf.read_frame(f"similarity {line} --item 4 --top 3"))
    Path("me.csv").write_text("item,rating\n3,5\n7,1\n9,4\n")
    assert_frames_close(
        model.recommend(ratings={3: 5, "7": 1, 9: 4}), cupcf.read_frame(f"predict {line} --ratings me.csv --top 10")
    )


def test_dataframes_and_sparse_matrices_match_a_file_and_keep_their_ids(ratings_file):
    frame = to_dataframe(ROWS)
    matrix = scipy.sparse.coo_array((frame.rating, (frame.user, frame.item)))
    expected = cf.evaluate(data=ratings_file).metrics
    for data in (frame, frame[["rating", "item", "user"]], Path(ratings_file)):
        assert_frames_close(cf.evaluate(data=data).metrics, expected)
    assert_frames_close(cf.evaluate(data=matrix).metrics, cf.evaluate(data=frame.sort_values(["user", "item"])).metrics)
    for data in (frame, matrix.tocsr()):
        lists = cf.fit("bias", data).recommend([7, 3], n=2)
        assert (lists.user.tolist(), lists.item.dtype.kind) == ([7, 7, 3, 3], "i")


def test_evaluate_accepts_method_objects(ratings_file):
    @cf.measure("halved")
    def halved(p, by=2.0):
        return pearson(p) / by

    methods = [
        cf.methods.Neighbours(measure=pearson, k=5),
        {"name": halved, "k": 5},
        "halved:k=5,by=4",
        cf.methods.Bias(),
    ]
    errors = cf.evaluate(data=ratings_file, methods=methods).compare().set_index("method").mae
    assert set(errors.index) == {"pearson:k=5", "halved:k=5", "halved:k=5,by=4", "bias"}
    assert errors.drop("bias").round(9).nunique() == 1


@pytest.mark.parametrize(
    ("call", "error_type", "text"),
    [
        (lambda: cf.evaluate(fold=3), cf.ConfigError, "Did you mean 'folds'?"),
        (lambda: cf.evaluate(folds=2.5), cf.ConfigError, "folds=: '2.5' is not a valid whole number"),
        (lambda: cf.evaluate(data="small.csv", folds=999), cf.DataError, "Lower folds="),
        (lambda: cf.evaluate(data="small.csv", scale=(2, 5)), cf.DataError, "scale="),
        (lambda: cf.evaluate(data=[[1, 2, 3]]), cf.DataError, "DataFrame"),
        (lambda: cf.evaluate(methods=[len]), cf.ConfigError, "is not a method"),
        (lambda: cf.methods.MatrixFactorisation(factors=0), cf.ConfigError, "factors: 0 is not in the range"),
        (lambda: cf.fit("bias", "small.csv").recommend(99), cf.UnknownIdError, "no user '99'"),
        (lambda: cf.fit("bias", "small.csv").recommend(ratings={99: 5}), cf.UnknownIdError, "no item '99'"),
        (lambda: cf.fit("bias", "small.csv").recommend(ratings={1: 9}), cf.DataError, "outside the scale"),
        (lambda: cf.load_run("absent"), cf.RunFolderError, "not a complete run directory"),
    ],
)
def test_api_errors_are_typed_and_name_no_flag(ratings_file, call, error_type, text):
    with pytest.raises(error_type) as raised:
        call()
    assert text in str(raised.value)
    assert "--" not in str(raised.value)


def test_results_render_as_html_and_text(ratings_file):
    results = cf.evaluate(data=ratings_file, methods=[{"name": "bias", "label": "<b>$x$"}, "cupcf"])
    assert "&lt;b&gt;<span>$</span>x" in results._repr_html_()
    assert f"{results.compare().mae[0]:.4f}" in results._repr_html_()
    assert "Methods by MAE" in repr(results)
