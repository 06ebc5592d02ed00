"""Match the method labels in a table of published values to the methods of a run."""

from collections.abc import Sequence

from cupcf_cli.config.method_spec import parse_method_spec
from cupcf_cli.config.schema import Config
from cupcf_cli.errors import ConfigError
from cupcf_cli.experiment.method_builder import MethodBuilder
from cupcf_cli.models.base import NamedMethod
from cupcf_cli.results.value_tables import Published
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.splitting.registry import create_splitter


def match_published_labels(
    published: Published, methods: Sequence[NamedMethod], builder: MethodBuilder, config: Config
) -> Published:
    """Relabel the published values of each method that `methods` has under another label."""
    published_labels = dict.fromkeys(value.method for value in published.values)
    run_labels = {named.label for named in methods}
    unmatched_methods = [named for named in methods if named.label not in published_labels]
    new_labels = {}
    for label in published_labels:
        if label not in run_labels and (match := _find_equal_method(label, unmatched_methods, builder, config)):
            new_labels[label] = match.label
            unmatched_methods.remove(match)
    values = [value._replace(method=new_labels.get(value.method, value.method)) for value in published.values]
    # The tables must say that a plug-in ran under a built-in's name, also with `quiet` and in a saved run.
    notes = published.notes + (builder.override_notes if values else [])
    return published._replace(values=values, notes=notes)


def _find_equal_method(
    label: str, methods: Sequence[NamedMethod], builder: MethodBuilder, config: Config
) -> NamedMethod | None:
    """Find the method that `label` specifies, defaults included. A tuned method never matches, whatever it selects."""
    for named in methods:
        if named.grid_label == label and len(named.default_params) == len(named.grid_point):
            return named
    fixed_options = {
        key: values for key, values in config.training.options.items() if len(values) == 1 and key != "tune"
    }
    try:
        published_methods = builder.build([parse_method_spec(label)], fixed_options, fixed_options)
    except ConfigError:  # A paper's label need not be a method spec.
        return None
    # A method that sets the run's seed equals the default one only in the first fold, so the last is compared.
    splitter = create_splitter(config)
    params = config.training.run_params | {"seed": FoldSpec(splitter, splitter.split_count - 1).model_seed}
    expected = [named.with_params(params).method for named in published_methods]
    return next((named for named in methods if [named.with_params(params).method] == expected), None)
