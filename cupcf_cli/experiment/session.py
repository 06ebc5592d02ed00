"""Load what every computing call needs: its config, plug-ins, methods and data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cupcf_cli.config.declarations import Declaration, get_declaration
from cupcf_cli.config.fields import Integer, Option
from cupcf_cli.config.method_spec import MethodSpec, parse_method_spec
from cupcf_cli.config.schema import EvaluationConfig, ExecutionConfig
from cupcf_cli.errors import ConfigError, Parameter, PluginError
from cupcf_cli.evaluation.external_outputs import find_output_files
from cupcf_cli.evaluation.metrics.parsing import disambiguate_metric, parse_metric
from cupcf_cli.experiment.data_loading import load_for_each_seed
from cupcf_cli.experiment.loaded_config import LoadedConfig
from cupcf_cli.experiment.method_builder import MethodBuilder
from cupcf_cli.experiment.planner import Plan, create_method_info
from cupcf_cli.experiment.side_inputs import find_run_side_inputs, validate_side_inputs
from cupcf_cli.models.base import NamedMethod
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.plugins.loader import PluginSnapshot
from cupcf_cli.text.formatting import quote_value
lazy from cupcf_cli.experiment.published_labels import match_published_labels
lazy from cupcf_cli.results.comparison import select_reference
lazy from cupcf_cli.results.value_tables import Published, read_published

_JOBS = Option(Integer(1, 1024), "Number of threads", none_keyword="all")


class Session:
    """The validated arguments of one call. Creating it reads no ratings, so invalid arguments fail at once.

    Args:
        config: A config file, the name of a bundled config, or None.
        overrides: The settings that were given as flags or keywords.
        plugins: A plug-in file or a decorated function or class, or a list of them.
        jobs: The number of threads, or None for one for each core.
        scheduler: The address of a Dask scheduler.
        reporter: Receives notes and progress.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None,
        overrides: Mapping[str, Any],
        plugins: Any = (),
        jobs: int | None = None,
        scheduler: str | None = None,
        reporter: Reporter | None = None,
    ) -> None:
        execution = ExecutionConfig(jobs=_JOBS.parse_value(jobs, t"{Parameter('jobs')}"), scheduler=scheduler)
        loaded_config = LoadedConfig.load(config, overrides)
        self.reporter = reporter or Reporter()

        if not isinstance(plugins, list | tuple):
            plugins = [plugins]
        self._plugin_paths = [Path(plugin) for plugin in plugins if isinstance(plugin, str | os.PathLike)]
        self.plugins = PluginSnapshot.read(self._plugin_paths)
        self.declarations = [
            _get_declaration(plugin) for plugin in plugins if not isinstance(plugin, str | os.PathLike)
        ]
        self.declarations += self.plugins.load_declarations()

        self.builder = MethodBuilder(self.declarations, self.reporter.note)
        evaluation = self._bind_metrics(loaded_config)
        self.config = replace(loaded_config.config, evaluation=evaluation, execution=execution)
        self.loaded_config = replace(loaded_config, config=self.config)
        self._methods = self._build_methods(self.config.training.methods)

    @property
    def input_paths(self) -> list[Path]:
        """Every file that the call reads, and so must not overwrite."""
        external_paths = [Path(external.path) for external in find_output_files(self._methods)]
        return [*self.loaded_config.input_paths, *self._plugin_paths, *external_paths]

    @cached_property
    def _published(self) -> Published:
        path = self.config.evaluation.published
        return read_published(Path(path)) if path else Published([], [], [])

    def get_published_values(self, methods: Sequence[NamedMethod]) -> Published:
        """Return the published values to show beside the results, under the labels of `methods`."""
        return match_published_labels(self._published, methods, self.builder, self.config)

    def get_methods(self, implicit: bool = False) -> list[NamedMethod]:
        """Return the configured methods, or else the default method for explicit or implicit feedback."""
        return self._methods or self._build_methods([parse_method_spec("cupcf-plus" if implicit else "cupcf")])

    def create_plans(self) -> list[Plan]:
        """Load and plan every data set under every seed. Every input is validated before any method runs."""
        if self._methods:
            self._validate_reference(self._methods)
        _ = self._published
        configs = map(self.loaded_config.get_dataset_config, self.config.data.sources)
        side_inputs = find_run_side_inputs(self._methods, self.config.evaluation)
        configs_with_data = [*load_for_each_seed(config, self.reporter, side_inputs) for config in configs]
        methods = self.get_methods(implicit=any(data.dataset.implicit for _, data in configs_with_data))
        self._validate_reference(methods)
        for config, data in configs_with_data[:: len(self.config.training.seeds)]:
            validate_side_inputs(methods, config, data.dataset, self.reporter)
        return [
            Plan.from_config(index, config, data, methods) for index, (config, data) in enumerate(configs_with_data)
        ]

    def _bind_metrics(self, loaded_config: LoadedConfig) -> EvaluationConfig:
        """Add the plug-ins' metrics to the config, and validate the setting `metric`, which may name them."""
        config = loaded_config.config.evaluation
        plugins = self.builder.plugin_metrics
        location = loaded_config.get_error_prefix("metric")
        for text in config.metric:
            parse_metric(text, f"{location}'metric': " if location else t"{Parameter('metric')}: ", plugins=plugins)
        names = config.metric
        if config.ranking == ("catalogue",):
            names = tuple(disambiguate_metric(text, config.ranking, plugins) for text in names)
        return replace(config, metric=names, plugin_metrics=plugins)

    def _validate_reference(self, methods: Sequence[NamedMethod]) -> None:
        select_reference(list(map(create_method_info, methods)), self.config.evaluation.reference)

    def _build_methods(self, specs: Sequence[MethodSpec]) -> list[NamedMethod]:
        if not specs:
            return []
        training = self.config.training
        try:
            methods = self.builder.build(specs, training.options, self.loaded_config.optional_options, training.trials)
        except ConfigError as error:
            raise error.add_prefix(self.loaded_config.get_error_prefix("methods")) from None
        if training.min_votes and not any("min_votes" in named.method.get_params() for named in methods):
            raise ConfigError(
                t"{Parameter('min_votes')} is for methods that predict ratings, and there is none here. Remove it."
            )
        return [named.with_params(training.run_params) for named in methods]


def _get_declaration(plugin: object) -> Declaration:
    declaration = get_declaration(plugin)
    if declaration is None:
        raise PluginError(
            f'{quote_value(plugin)} is neither a file nor declared. Put @measure("name") above the function.'
        )
    return declaration
