"""Similarity measures as NumPy formulas. This package exports the interface for writing one, and every built-in.

The papers' measures import this package, so their imports are lazy.
"""

from cupcf_cli.data.statistics import statistic
from cupcf_cli.data.tracing import pure
from cupcf_cli.data.training_set import Rated, TrainingSet
from cupcf_cli.similarity.classic import centered_cosine as centred_cosine
from cupcf_cli.similarity.classic import cos, cosine, jaccard, jmsd, msd, pearson_corated
from cupcf_cli.similarity.classic import residual_cosine as residual
from cupcf_cli.similarity.functions import falling, ratio
from cupcf_cli.similarity.measure import measure
from cupcf_cli.similarity.pairs import Pairs
from cupcf_cli.similarity.terms import CoRated
lazy from cupcf_cli.papers.cupcf import nhsm, pearson
lazy from cupcf_cli.papers.cupcf_baselines import (
    bcf,
    cf_diff,
    cf_hw,
    cf_mw,
    cf_ra,
    cf_rank,
    cpc,
    pip,
    ra_cos,
    ra_cpc,
    ra_src,
    src,
    three_segment,
)
lazy from cupcf_cli.papers.recent_measures import (
    adjusted_cosine,
    cjmsd,
    euclidean,
    ipwr,
    itr,
    relevant_jaccard,
    rjmsd,
    sigmoid_pearson,
    singularities,
    tmj,
    triangle,
    tversky,
)
lazy from cupcf_cli.papers.relativeness import weight_of_relativeness as relativeness
lazy from cupcf_cli.papers.side_measures import feature_cosine, moletrust

__all__ = [
    "CoRated",
    "Pairs",
    "Rated",
    "TrainingSet",
    "adjusted_cosine",
    "bcf",
    "centred_cosine",
    "cf_diff",
    "cf_hw",
    "cf_mw",
    "cf_ra",
    "cf_rank",
    "cjmsd",
    "cos",
    "cosine",
    "cpc",
    "euclidean",
    "falling",
    "feature_cosine",
    "ipwr",
    "itr",
    "jaccard",
    "jmsd",
    "measure",
    "moletrust",
    "msd",
    "nhsm",
    "pearson",
    "pearson_corated",
    "pip",
    "pure",
    "ra_cos",
    "ra_cpc",
    "ra_src",
    "ratio",
    "relativeness",
    "relevant_jaccard",
    "residual",
    "rjmsd",
    "sigmoid_pearson",
    "singularities",
    "src",
    "statistic",
    "three_segment",
    "tmj",
    "triangle",
    "tversky",
]
