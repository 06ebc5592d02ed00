"""Built-in metrics, restated through the documented plug-in interface."""

import numpy as np

import cupcf_cli as cf


@cf.metric("restated_capped_recall")
def capped_recall(lists):
    return lists.is_hit.sum(axis=1) / np.minimum(lists.relevant_counts, lists.top_n)


@cf.metric("restated_miss_rate", higher_is_better=False, title="Miss rate")
def miss_rate(lists):
    return np.where(lists.relevant_counts > 0, ~lists.is_hit.any(axis=1), np.nan)
