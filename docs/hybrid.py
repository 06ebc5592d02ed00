from typing import Annotated

from cupcf_cli import Range, measure
from cupcf_cli.similarity import centred_cosine, feature_cosine


@measure("hybrid", needs_overlap=False, needs_ratings=True)
def hybrid(p, weight: Annotated[float, Range(0, 1)] = 0.1):
    """A weighted sum of the similarities of ratings and of features."""
    return (1 - weight) * centred_cosine(p) + weight * feature_cosine(p)
