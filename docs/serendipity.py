import numpy as np

import cupcf_cli as cf


@cf.metric("serendipity", title="Serendipity")
def serendipity(lists):
    """The fraction of the list that is relevant, and not among the 100 most popular items."""
    item_counts = np.bincount(lists.train.items)
    is_popular = np.isin(lists.items, np.argsort(-item_counts, kind="stable")[:100])
    values = (lists.is_hit & ~is_popular).sum(axis=1) / lists.top_n
    return np.where(lists.relevant_counts > 0, values, np.nan)
