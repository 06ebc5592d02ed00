"""Fit one method on a whole data set."""

from dataclasses import replace
from typing import Any

from cupcf_cli.api.recommender import Recommender
from cupcf_cli.api.tables import StreamingResult
from cupcf_cli.config.schema import DATA_GROUP, METHODS_GROUP, SETTINGS, SPLIT_FILE_KEYS, TRAINING_GROUP
from cupcf_cli.config.side_inputs import SIDE_INPUT_KEYS
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.experiment.data_loading import load_unsplit_data
from cupcf_cli.experiment.loaded_config import validate_single_seed
from cupcf_cli.experiment.planner import validate_feedback_type
from cupcf_cli.experiment.serving import InferenceEngine
from cupcf_cli.experiment.session import Session
from cupcf_cli.experiment.side_inputs import find_side_inputs, validate_side_inputs
from cupcf_cli.models.base import NamedMethod
from cupcf_cli.models.composite import iterate_base_members
from cupcf_cli.models.iterative import IterativeMethod
from cupcf_cli.parallel.progress import Reporter
lazy from cupcf_cli.api.results import PathLike

_VALIDATION_KEYS = frozenset({"split", "like", "top_n", "rounding", "ranking"})
"""The evaluation settings that also define a model's validation split and validation metric."""


def fit(
    method: Any = None,
    data: Any = None,
    *,
    config: PathLike | None = None,
    plugins: Any = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    lazy: bool = False,
    quiet: bool = False,
    reporter: Reporter | None = None,
    **settings: Any,
) -> Recommender:
    """Fit one method on all the data.

    Args:
        method: A specification such as `"cupcf:k=50"`, a mapping, a `Method`, or a function under `@measure`.
        data: A named set, a path, a DataFrame or a SciPy sparse matrix. By default, `"ml-100k"`.
        config: A YAML file or a bundled config. Its first data set and method are the defaults.
        plugins: Python files or functions that declare your own measures, predictors, methods and metrics.
        jobs: The number of threads, by default one for each core.
        scheduler: The address of a Dask scheduler to run on.
        lazy: Whether to defer fitting until a query needs it, and then fit only what that query needs.
        quiet: Whether to hide the progress bar.
        reporter: Receives notes and progress. By default, notes go to the logger `cupcf`.
        **settings: `seed`, and the config keys for reading the data, such as `columns`, `scale` and `item_features`.

    Returns:
        The fitted model.

    Example:
        >>> model = fit("cupcf:k=50", "ml-100k")
        >>> model.predict([("1", "300")])[["user", "item", "votes"]]
          user item  votes
        0    1  300     28
        >>> len(model.recommend("1", n=10))
        10
    """
    overrides = settings | {key: value for key, value in (("methods", method), ("data", data)) if value is not None}
    session = Session(config, overrides, plugins, jobs, scheduler, reporter or Reporter(quiet))
    _validate_settings(session)
    side_inputs = find_side_inputs([_get_single_method(session)])  # This rejects several methods before reading.

    sources = session.config.data.sources
    data_config = session.loaded_config.get_dataset_config(sources[0]).with_values(**dict.fromkeys(SPLIT_FILE_KEYS))
    prepared_data = load_unsplit_data(data_config, session.reporter, side_inputs)
    named_method = _get_single_method(session, prepared_data.dataset.implicit)
    if len(session.get_methods()) > 1 or len(sources) > 1:
        session.reporter.note(f"Using the config's first method and data: {named_method.label} on {sources[0].name}.")
    validate_feedback_type([named_method], prepared_data.dataset, sources[0].name)
    validate_side_inputs([named_method], data_config, prepared_data.dataset, session.reporter)
    prepared_data = replace(prepared_data, dataset=prepared_data.dataset.add_unrated_ids(side_inputs))
    engine_config = data_config.with_values(data=(), methods=(), options=(), **dict.fromkeys(SIDE_INPUT_KEYS))
    engine = InferenceEngine(named_method, prepared_data, engine_config, session.plugins, session.reporter)
    model = Recommender(engine, StreamingResult.to_frame)
    if not lazy:
        model.prepare()
    return model


def _validate_settings(session: Session) -> None:
    """Raise ConfigError for a setting that only an evaluation can use."""
    overridden_keys = session.loaded_config.overridden_keys
    if len(session.config.data.sources) > 1 and "data" in overridden_keys:
        raise ConfigError(t"{Parameter('data')} is given more than once, and a model has one data set. Keep one.")
    base_methods = (member.method for member in iterate_base_members(session.get_methods()[0]))
    stops_early = any(isinstance(method, IterativeMethod) and not method.epochs for method in base_methods)
    uses_metric = stops_early or session.config.training.trials
    validation_keys = _VALIDATION_KEYS | {"metric"} if uses_metric else _VALIDATION_KEYS
    for key in sorted(overridden_keys - validation_keys):
        if SETTINGS[key].group not in (DATA_GROUP, METHODS_GROUP, TRAINING_GROUP):
            raise ConfigError(t"{Parameter(key)} is for evaluating, and a model is fitted on all the data. Remove it.")
    validate_single_seed(session.config, "a model has one")


def _get_single_method(session: Session, implicit: bool = False) -> NamedMethod:
    """Return the first method. Only a config file may name further ones."""
    first_method, *other_methods = session.get_methods(implicit)
    if other_methods and ("methods" in session.loaded_config.overridden_keys or first_method.grid_label):
        raise ConfigError(t"A model has one method. Give one {Parameter('method')}, without a grid or with tune=mae.")
    return first_method
