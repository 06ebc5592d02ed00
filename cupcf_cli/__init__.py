"""Reproduce and compare collaborative filtering methods on equal folds.

`evaluate` runs an experiment, `load_run` opens a saved one, and `fit` returns a model that predicts and recommends.
docs/python.md has examples. Every import is lazy, so that `import cupcf_cli` and `cupcf --help` are instant.
"""

lazy from cupcf_cli import methods, similarity
lazy from cupcf_cli.api.audits import Audit, audit
lazy from cupcf_cli.api.catalog import download, list_methods
lazy from cupcf_cli.api.experiments import evaluate, load_run, split
lazy from cupcf_cli.api.fitting import fit
lazy from cupcf_cli.api.recommender import Recommender
lazy from cupcf_cli.api.results import Results
lazy from cupcf_cli.config.fields import Range
lazy from cupcf_cli.errors import (
    ClusterError,
    ConfigError,
    CupcfError,
    DataError,
    DownloadError,
    PluginError,
    RunFolderError,
    UnknownIdError,
)
lazy from cupcf_cli.evaluation.metrics.plugin_metrics import metric
lazy from cupcf_cli.models.knn.plugin_predictor import predictor
lazy from cupcf_cli.models.model_adapter import method
lazy from cupcf_cli.similarity import measure, pure, ratio, statistic
lazy from cupcf_cli.version import __version__

__all__ = [
    "Audit",
    "ClusterError",
    "ConfigError",
    "CupcfError",
    "DataError",
    "DownloadError",
    "PluginError",
    "Range",
    "Recommender",
    "Results",
    "RunFolderError",
    "UnknownIdError",
    "__version__",
    "audit",
    "download",
    "evaluate",
    "fit",
    "list_methods",
    "load_run",
    "measure",
    "method",
    "methods",
    "metric",
    "predictor",
    "pure",
    "ratio",
    "similarity",
    "split",
    "statistic",
]
