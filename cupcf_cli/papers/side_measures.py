"""Measures over side information. Their formulas use only the public interface: a copy of this file is a plug-in."""

from typing import Annotated, Any

import numpy as np
lazy from scipy.sparse import csr_array, diags_array

from cupcf_cli.config.fields import Integer, Option
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.similarity import Pairs, TrainingSet, measure, ratio, statistic

_HORIZON = Option(Integer(1, 100), "The maximum number of links from a user to a neighbour", search_domain=(1, 2, 3))


@statistic
def _normalize_features(train: TrainingSet) -> tuple[Any, Any]:
    """Return the feature vectors at unit length, as the rows of one CSR array and the columns of another."""
    features = train.user_features
    if features is None:
        raise ConfigError(
            t"feature-cosine needs {Parameter('user_features', 'FILE')} to compare users, and "
            t"{Parameter('item_features', 'FILE')} to compare items."
        )
    norms = np.sqrt(features.multiply(features).sum(axis=1))
    vectors = diags_array(ratio(1, norms)) @ features
    return vectors.tocsr(), vectors.T.tocsr()


@measure("feature-cosine", needs_overlap=False, side_inputs=["user_features"], status="S", maximum=1)
def feature_cosine(p: Pairs) -> Any:
    """Cosine of the users' features, or of the items' with side=item. It needs no ratings, so it serves cold starts.

    f_u·f_v / (‖f_u‖ · ‖f_v‖), where f has one-hot categories and standardized numbers
    """
    rows, columns = _normalize_features(p.train)
    cosines = p.lookup(lambda users: rows[users] @ columns)
    return cosines * (abs(cosines) > 1e-12)  # Cancellation error must not create a neighbour.


@statistic
def _binarize_trust(train: TrainingSet) -> Any:
    links = train.trust.copy()
    links.data = np.ones(links.nnz)
    return links


def _propagate_trust(train: TrainingSet, users: Any, horizon: int) -> Any:
    """Return a sparse row of trust for each of `users`, by a breadth-first search of `horizon` levels."""
    level = csr_array((np.ones(len(users)), (np.arange(len(users)), users)), (len(users), train.n_users))
    is_visited = level > 0
    trust = csr_array(level.shape)
    for _ in range(horizon):
        trusters = level.multiply(level > 0)  # The links of a distrusted user carry no weight.
        weight_sums = trusters @ _binarize_trust(train)
        is_new = (weight_sums > 0) > is_visited
        if not is_new.nnz:
            break
        level = (trusters @ train.trust).multiply(weight_sums.power(-1)).multiply(is_new)
        is_visited += is_new
        trust += level
    return trust


@measure("moletrust", is_sparse=True, side_inputs=["trust"], status="R")
def moletrust(p: Pairs, horizon: Annotated[int, _HORIZON] = 2) -> Any:
    """MoleTrust of Massa and Avesani: u's trust in v, propagated along at most `horizon` links.

    t(u) = 1, and t(v) = Σ t(x) · link(x, v) / Σ t(x), over the users x with t(x) > 0 who link to v from one level
    nearer to u
    """
    if p.train.trust is None:
        raise ConfigError("moletrust needs trust links. Items have none, and users have them only in data with trust.")
    return p.lookup(lambda users: _propagate_trust(p.train, users, horizon))
