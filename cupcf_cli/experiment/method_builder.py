"""Build methods from their specs: look up names, validate options and expand grids."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cupcf_cli.config.declarations import Declaration
from cupcf_cli.config.fields import Range, SearchSpace
from cupcf_cli.config.method_spec import MethodSpec, format_option_value, parse_range
from cupcf_cli.config.name_hints import NameKind, format_name_hint, get_foreign_name_hint
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.evaluation.metrics.parsing import parse_metric
from cupcf_cli.evaluation.metrics.plugin_metrics import collect_plugin_metrics
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.experiment.built_in import create_built_in_registry
from cupcf_cli.experiment.method_naming import name_python_objects
from cupcf_cli.models.base import Method, NamedMethod, Task
from cupcf_cli.models.ensemble.blend import Blend
from cupcf_cli.models.registry import RegistryEntry
from cupcf_cli.parallel.progress import log_warning
from cupcf_cli.plugins.layers import add_plugin_layers
from cupcf_cli.text.escaping import sanitize_label
from cupcf_cli.text.formatting import quote_value
from cupcf_cli.tuning.grid_search import GridSearch
from cupcf_cli.tuning.tpe_search import TPESearch

MAX_METHODS = 1000
_UNKNOWN_METHOD_HINT = t"`cupcf methods` lists the names, and {Parameter('plugins', 'FILE')} adds your own."

type Grid = Mapping[str, tuple[Any, ...]]
"""The values of each option."""


class MethodBuilder:
    """Build methods by name. `plugins` override declarations in this process, and both override built-ins.

    Args:
        plugins: The measures, predictors, methods and metrics that were passed to this call.
        report_note: Called with a note for each built-in name that is overridden.

    Attributes:
        registry: The built-ins and both layers of plug-ins.
        plugin_metrics: The metrics among `plugins`, with their functions.
        override_notes: The notes that were passed to `report_note`.
    """

    def __init__(self, plugins: Sequence[Declaration] = (), report_note: Callable[[str], None] = log_warning) -> None:
        self.registry = create_built_in_registry()
        self.override_notes = add_plugin_layers(self.registry, plugins, METRICS)
        self.plugin_metrics = collect_plugin_metrics(plugins)
        self._remaining_capacity = MAX_METHODS
        for note in self.override_notes:
            report_note(note)

    def build(
        self,
        specs: Sequence[MethodSpec],
        shared_options: Grid | None = None,
        optional_names: Iterable[str] = (),
        trial_count: int | None = None,
    ) -> list[NamedMethod]:
        """Build the methods of `specs`. A grid gives one method for each point, unless it is tuned.

        Args:
            specs: The methods as the user wrote them.
            shared_options: Options for every method that accepts them and does not set them itself.
            optional_names: The names in `shared_options` that need not apply to any method.
            trial_count: The budget of a search for each method that has something to tune.
        """
        shared_options = shared_options or {}
        unused_names = set(shared_options) - set(optional_names)
        self._remaining_capacity = MAX_METHODS
        methods: list[NamedMethod] = []
        for spec in specs:
            spec = name_python_objects(spec, self.registry)
            try:
                base = self._build_base(spec)
                applicable_options = self._select_shared_options(spec, base.method, shared_options)
                unused_names -= applicable_options.keys()
                inherited = {name: values for name, values in applicable_options.items() if name not in spec.options}
                if trial_count:
                    methods.append(self._build_tpe_search(spec, base, inherited, trial_count))
                else:
                    methods += self._expand_grid(spec, base, inherited)
            except ConfigError as error:
                raise error.add_prefix(f"Method {quote_value(spec.text)}: ") from None
        if unused_names:
            known_names = {*named.method.get_params() for named in methods}
            hint = get_foreign_name_hint(min(unused_names), NameKind.OPTION, known_names) or "Correct it or remove it."
            raise ConfigError(t"No method here has the option {quote_value(min(unused_names))}. {hint}")
        for label, count in Counter(method.label for method in methods).items():
            if count > 1:
                raise ConfigError(f"Method {quote_value(label)} is given {count} times. Remove the repeats.")
        return methods

    def _select_shared_options(self, spec: MethodSpec, method: Method, shared_options: Grid) -> Grid:
        """Return the shared options that `method` accepts. `tune` applies only if there is a grid to search."""
        option_names = self._list_option_names(method, {**shared_options, **spec.options})
        options = {name: values for name, values in shared_options.items() if name in option_names}
        if "tune" in shared_options and any(len(values) > 1 for values in {**options, **spec.options}.values()):
            options["tune"] = shared_options["tune"]
        return options

    def _parse_tuning_metric(self, values: Sequence[Any]) -> str:
        """Validate the values of the option `tune`, and return them as the text of one metric."""
        metric = "/".join(map(str, values))
        parse_metric(metric, "tune: ", plugins=self.plugin_metrics)
        return metric

    def _resolve_value(self, option_name: str, value: Any) -> Any:
        """Replace the name of a plug-in predictor with its declaration, and return any other value unchanged."""
        if option_name == "predictor" and isinstance(value, str):
            return self.registry.predictors.get(value, value)
        return value

    def _apply_params(self, method: Method, params: Mapping[str, Any]) -> Method:
        return method.with_params({name: self._resolve_value(name, value) for name, value in params.items()})

    def _list_option_names(self, method: Method, grid: Grid) -> list[str]:
        """List the options of `method`, and those of every predictor in `grid`."""
        variants = [self._apply_params(method, {"predictor": predictor}) for predictor in grid.get("predictor", ())]
        return list(dict.fromkeys(*variant.get_params() for variant in (method, *variants)))

    def _build_base(self, spec: MethodSpec) -> NamedMethod:
        """Build the method with its members, but without its own options."""
        entry: RegistryEntry | None = spec.source or self.registry.get(spec.name)
        if entry is None:
            hint = format_name_hint(spec.name, NameKind.METHOD, self.registry, _UNKNOWN_METHOD_HINT)
            raise ConfigError(t"there is no method {quote_value(spec.name)}. {hint}")
        if entry.method != Blend():
            if spec.members:
                raise ConfigError(f"{spec.name} has no option 'of' to set. Use blend:of=a+b.")
            return entry.to_named_method()
        if len(spec.members) < 2:
            raise ConfigError("a blend needs two members or more, as in blend:of=nhsm+pearson.")
        members = []
        for member_spec in spec.members:
            points = self._expand_grid(member_spec, self._build_base(member_spec), {})
            if len(points) > 1:
                raise ConfigError(
                    f"the grid in the member {quote_value(member_spec.text)} needs tune=mae, or another metric."
                )
            members += points
        return NamedMethod(
            spec.name, Blend(members=tuple(members)), any(member.is_reconstruction for member in members)
        )

    def _build_tpe_search(self, spec: MethodSpec, base: NamedMethod, inherited: Grid, trial_count: int) -> NamedMethod:
        """Build a method under `--trials`. Its ranges and grids are searched, and its single values stay fixed."""
        grid = {**spec.options, **inherited}
        metric = self._parse_tuning_metric(grid.pop("tune")) if "tune" in grid else ""
        fixed_grid = {name: values for name, values in grid.items() if len(values) == 1 and not parse_range(values[0])}
        (member,) = self._expand_grid(replace(spec, options=fixed_grid), base, {})
        params = member.method.get_params()
        space: SearchSpace = {}
        for name, values in grid.items():
            if name in fixed_grid:
                continue
            _validate_option_name(name, spec.name, params)
            option, _ = params[name]
            if len(values) > 1:
                space[name] = tuple(option.parse_value(self._resolve_value(name, value), name) for value in values)
            elif domain := parse_range(values[0]):
                low, high = (
                    option.parse_value(option.round_to_type(bound), name) for bound in (domain.low, domain.high)
                )
                space[name] = Range(low, high, is_coarse=domain.is_coarse)
        if not (space or any(member.method.get_search_space(task).keys() - member.fixed_params for task in Task)):
            return member
        search = TPESearch(
            members=(member,), metric=metric, trial_count=trial_count, space_overrides=tuple(space.items())
        )
        return replace(member, method=search)

    def _expand_grid(self, spec: MethodSpec, base: NamedMethod, inherited: Grid) -> list[NamedMethod]:
        """Build one method for each point of the grid, or a single grid search if `tune` is set."""
        grid = {name: values for name, values in {**spec.options, **inherited}.items() if name != "tune"}
        option_names = [*self._list_option_names(base.method, grid), "tune"]
        for name in grid:
            _validate_option_name(name, spec.name, option_names)
        for name, values in grid.items():
            if any(map(parse_range, values)):
                raise ConfigError(
                    t"a range of {name} needs {Parameter('trials', 'N')}, and cannot be in a grid or a blend's member."
                )
        self._remaining_capacity -= math.prod(map(len, grid.values()))
        if self._remaining_capacity < 0:
            raise ConfigError(f"the run would exceed the limit of {MAX_METHODS:,} methods. Use a coarser grid.")
        varying_names = [name for name, values in grid.items() if len(values) > 1]
        points = [
            self._build_grid_point(spec, base, dict(zip(grid, values, strict=True)), varying_names)
            for values in itertools.product(*grid.values())
        ]
        named = replace(points[0], label=points[0].grid_label, grid_label="", grid_point=(), default_params=())
        tune = spec.options.get("tune") or inherited.get("tune")
        if tune is None:
            return points if varying_names else [named]
        if not varying_names:
            raise ConfigError("tune needs a grid to choose from, such as k=50/100/300.")
        metric = self._parse_tuning_metric(tune)
        if not spec.label and "tune" in inherited:  # `spec.text` alone would read as the method at its defaults.
            label_options = {name: grid[name] for name in grid if name in varying_names or name in spec.options}
            named = replace(named, label=sanitize_label(spec.format_with_options(label_options | {"tune": tune})))
        return [replace(named, method=GridSearch(members=tuple(points), metric=metric))]

    def _build_grid_point(
        self, spec: MethodSpec, base: NamedMethod, params: Mapping[str, Any], varying_names: Sequence[str]
    ) -> NamedMethod:
        label_spec = MethodSpec("", spec.label) if spec.label else spec
        label = label_spec.format_with_options(
            {name: (value,) for name, value in params.items() if name in varying_names or name in label_spec.options}
        )
        method = self._apply_params(base.method, params)
        with_predictor = self._apply_params(base.method, {name: params[name] for name in params.keys() & {"predictor"}})
        default_params = with_predictor.get_params() | base.method.get_params()
        return NamedMethod(
            sanitize_label(label),
            method,
            base.is_reconstruction,
            fixed_params=frozenset(params),
            grid_label=sanitize_label(spec.label or spec.text),
            grid_point=tuple((name, format_option_value(params[name])) for name in varying_names),
            default_params=tuple(
                name for name in varying_names if method.get_params().get(name) == default_params.get(name)
            ),
        )


def _validate_option_name(name: str, method_name: str, known_names: Collection[str]) -> None:
    if name not in known_names:
        hint = format_name_hint(name, NameKind.OPTION, known_names)
        raise ConfigError(t"{method_name} has no option {quote_value(name)} to set. {hint}")
