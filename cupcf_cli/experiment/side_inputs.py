"""Find which side information methods read, and check that the data has what they need."""

from collections.abc import Iterable, Sequence

from cupcf_cli.config.declarations import Declaration
from cupcf_cli.config.schema import Config, EvaluationConfig
from cupcf_cli.config.side_inputs import SIDE_INPUT_KEYS, TRANSPOSED_INPUTS, find_read_inputs
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.side_information import SIDE_INPUT_TITLES
from cupcf_cli.errors import ConfigError, Parameter, join_messages
from cupcf_cli.evaluation.metrics.parsing import parse_metric
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.models.base import Method, NamedMethod, Task
from cupcf_cli.models.composite import get_base_methods
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.text.formatting import quote_value


def find_side_inputs(methods: Iterable[NamedMethod]) -> frozenset[str]:
    """Return the side inputs that any of `methods` reads, if the data has them."""
    all_methods = [*_list_methods(named) for named in methods]
    return frozenset(*method.capabilities.side_inputs | _infer_side_inputs(method) for method in all_methods)


def find_run_side_inputs(methods: Iterable[NamedMethod], config: EvaluationConfig) -> frozenset[str]:
    """Return the side inputs that any of `methods` or any metric of `config` reads."""
    plugins = config.plugin_metrics
    declarations = [compute_ratio.__self__ for compute_ratio in plugins.values()]
    keys = find_side_inputs(methods).union(*(find_read_inputs(declaration.function) for declaration in declarations))
    metrics = (get_metric(parse_metric(text, plugins=plugins)) for text in config.metric)
    return keys | {"item_features" for metric in metrics if metric.needs_item_features}


def validate_side_inputs(methods: Sequence[NamedMethod], config: Config, dataset: Dataset, reporter: Reporter) -> None:
    """Raise ConfigError if a method has none of its side inputs, and note each given one that no method reads."""
    data_name = config.data.sources[0].name
    for named in methods:
        for method in _list_methods(named):
            keys = [key for key in SIDE_INPUT_KEYS if key in method.capabilities.side_inputs]
            if keys and dataset.side_inputs.keys().isdisjoint(keys):
                titles = " or ".join(SIDE_INPUT_TITLES[key] for key in keys)
                flags = join_messages(" or ", [t"{Parameter(key, 'FILE')}" for key in keys])
                raise ConfigError(t"{quote_value(named.label)} needs {titles}, and {data_name} has none. Add {flags}.")
    used_keys = find_run_side_inputs(methods, config.evaluation)
    for key in SIDE_INPUT_KEYS:
        if key not in used_keys and config.get_value(key) is not None:
            example = "moletrust" if key == "trust" else "bayes-mf:features=use"
            reporter.note(t"No method uses {Parameter(key)}. One that does is {example}.")


def _list_methods(named: NamedMethod) -> list[Method]:
    """List the method itself, which may declare inputs for members that it creates later, and its base methods."""
    return [*get_base_methods([named.method], *Task), named.method]


def _infer_side_inputs(method: Method) -> set[str]:
    """Find the side inputs in the code of a method's formulas and plug-ins, which need not declare them."""
    keys = {*find_read_inputs(value.function) for value in vars(method).values() if isinstance(value, Declaration)}
    if getattr(method, "side", "user") == "item":
        return {TRANSPOSED_INPUTS[key] for key in keys if key in TRANSPOSED_INPUTS}
    return keys
