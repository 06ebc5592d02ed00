"""Time the Python API's calls on a fitted model, in this process."""

from functools import partial
from operator import methodcaller
from pathlib import Path

from input_files import export_dataset, load_frame
from markdown_table import print_header, print_row
from warm_timing import measure_warm_seconds

import cupcf_cli as cf

METHODS = "cupcf", "item-knn", "mf", "rp3beta", "ials"
PAIR_COUNT = 20_000


def create_model_calls(frame):
    """Return the functions of a fitted model to time, by column heading."""
    user = frame.user[0]
    history = frame[frame.user == user].set_index("item").rating.to_dict()
    pairs = frame[["user", "item"]].sample(PAIR_COUNT, replace=True, random_state=0)
    return {
        "one list": methodcaller("recommend", user),
        "a new user's list": methodcaller("recommend", ratings=history),
        "one explained list": methodcaller("recommend", user, explain=True),
        "similar items": methodcaller("similar", item=frame.item[0]),
        f"{PAIR_COUNT:,} scores": methodcaller("score", pairs),
        "all lists": methodcaller("recommend"),
    }


def run_calls_suite(directory, options):
    for source in ("ml-100k", directory / export_dataset("2m", directory)):
        frame = load_frame(source)
        model_calls = create_model_calls(frame)
        print_header(f"Milliseconds per call, on {Path(source).name}", "Method", "`fit`", *model_calls)
        for method in METHODS:
            fit_model = partial(cf.fit, method, frame, quiet=True)
            model = fit_model()
            functions = [fit_model, *(partial(call, model) for call in model_calls.values())]
            print_row(f"`{method}`", *(f"{1000 * measure_warm_seconds(function):.0f}" for function in functions))
