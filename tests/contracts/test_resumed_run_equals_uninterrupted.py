"""An uninterrupted run and one that is resumed after a failed trial and an interrupt give the same numbers."""

import itertools
import time
from pathlib import Path

import pytest

from support.contracts import (
    assert_outputs_equal,
    create_settings,
    parametrize_feedback,
    parametrize_splitter,
    partition_method_specs,
    run_evaluation,
)

PLUGINS = [Path(__file__).with_name(name) for name in ("faulty_methods.py", "restated_metrics.py")]


@pytest.fixture(autouse=True)
def _accelerate_clock(monkeypatch):
    """Advance the monotonic clock by an hour on each call, since a short run saves no checkpoint."""
    seconds = itertools.count(time.monotonic(), 3600)
    monkeypatch.setattr(time, "monotonic", lambda: next(seconds))


def pop_fit_count():
    """Return the number of fits of `memory-limited` since the last call."""
    log_path = Path("fits.log")
    fit_count = len(log_path.read_text().splitlines())
    log_path.write_text("")
    return fit_count


@parametrize_splitter
@parametrize_feedback
def test_resumed_run_gives_the_same_outputs_after_a_failed_trial(feedback, splitter):
    # The failing method is first, so that it precedes every other trial. The interrupt is last.
    methods = ["memory-limited:size=1/2/3", *partition_method_specs(feedback, splitter), "interrupting"]
    settings = create_settings(feedback, splitter)
    settings |= {"methods": methods, "plugins": PLUGINS, "trials": 3, "metric": ["ndcg@5", "restated_miss_rate[3+]"]}
    expected = run_evaluation(feedback, **settings)
    uninterrupted_fit_count = pop_fit_count()

    Path("low-memory").touch()
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        run_evaluation(feedback, **settings)
    assert "2" in Path("fits.log").read_text().split(), "The trial with size=2 must have run and failed."
    pop_fit_count()

    Path("low-memory").unlink()
    Path("interrupt").unlink()
    assert_outputs_equal(run_evaluation(feedback, resume=True, **settings), expected)
    assert pop_fit_count() < uninterrupted_fit_count, "The resumed run must reuse the checkpoint."
