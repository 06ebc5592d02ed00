"""Migrate runs of formats 1 to 3, which have older option names, and method settings for the whole run only."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cupcf_cli.results.records import Choice, MethodInfo, MetricValue, Run
from cupcf_cli.results.renaming import rename_methods
from cupcf_cli.text.escaping import sanitize_label

RENAMED_OPTIONS = {
    "bayes-mf": {"sweeps": "epochs"},
    "bpr": {"rounds": "epochs", "rate": "learning_rate"},
    "cupcf-plus": {"rounds": "epochs", "sweeps": "epochs"},
    "ials": {"rounds": "epochs"},
    "kmeans": {"rounds": "epochs"},
    "kmeans-leader": {"rounds": "epochs"},
    "mf": {"rounds": "epochs"},
}
"""The old and new names of options, by built-in method. No plug-in could have one of these methods' names."""

_METHOD_NAME = re.compile(r"(?:^|\bof\s*=|\+)\s*([\w-]+)")
_TOKEN = re.compile(r"(?P<member>[\w-]*)\(|\)|(?<![\w-])(?P<option>\w+)(?=\s*=)")
_GRID_OPTION = re.compile(r"(\w+)\s*=[^,()]*/")
_RUN_SUFFIX = re.compile(r" \(.*\)$")


def unescape_cell(cell: str) -> str:
    """Undo these formats' CSV escaping, which also covered negative numbers and every leading apostrophe."""
    return cell[1:] if re.match(r"'(?:[\t\r]|\s*[=+@'-])", cell) else cell


def migrate_run(run: Run, version: str) -> Run:
    """Rename the built-in methods' options, and copy the run's method settings to each method.

    Args:
        run: The run as it was stored.
        version: The version of cupcf that wrote it.
    """
    user_specs = {sanitize_label(label): text for text, label in run.config["methods"] if label}
    stored_specs = {
        method.label: user_specs.get(method.group) or user_specs.get(_RUN_SUFFIX.sub("", method.group), "")
        for method in run.methods
    }
    new_labels: dict[str, str] = {}
    for method in run.methods:
        if spec := stored_specs[method.label]:
            new_labels[method.label] = _migrate_point_label(method.label, method.group, spec)
        else:
            new_labels |= {label: _migrate_spec(label) for label in (method.label, method.group)}
    label_counts = Counter(new_labels[label] for label in run.method_labels)
    new_labels |= {label: label for label in run.method_labels if label_counts[new_labels[label]] > 1}

    shared_options = dict(run.config.get("options") or {})
    renames = {
        method.label: _get_unambiguous_renames(stored_specs[method.label] or method.group) for method in run.methods
    }
    methods = [
        _rename_point(method, renames[method.label])._replace(
            spec=_migrate_spec(stored_specs[method.label]),
            shared_options=_rename_keys(shared_options, renames[method.label]),
            trial_count=run.config.get("trials"),
            min_votes=run.config.get("min_votes"),
            version=version,
        )
        for method in run.methods
    ]
    conditions = [
        replace(
            condition,
            choices=[_migrate_choice(choice, renames[choice.method]) for choice in condition.choices],
            trials=[
                trial._replace(options=_rename_options(trial.options, renames[trial.method]))
                for trial in condition.trials
            ],
        )
        for condition in run.conditions
    ]
    config = run.config | {"methods": [[_migrate_spec(text), label] for text, label in run.config["methods"]]}
    if shared_options:
        config["options"] = {name: values for method in methods for name, values in method.shared_options.items()}
    return rename_methods(replace(run, config=config, methods=methods, conditions=conditions), new_labels)


def migrate_values(values: Sequence[MetricValue], run: Run) -> list[MetricValue]:
    """Give the rows of an older `metrics.csv` the labels that their methods have in `run`.

    The file does not state its format, so a label changes only if `run` lacks it and has the migrated one.
    """
    stored_labels = dict.fromkeys(value.method for value in values)
    new_labels: dict[str, str] = {}
    for method in run.methods:
        if method.label in stored_labels:
            continue
        for stored_label in stored_labels.keys() - run.method_labels:
            label = unescape_cell(stored_label)
            label = _migrate_point_label(label, method.group, method.spec) if method.spec else _migrate_spec(label)
            if label == method.label:
                new_labels[stored_label] = label
    return [value._replace(method=new_labels.get(value.method, value.method)) for value in values]


def _get_renames(spec: str) -> dict[str, str]:
    """Return the new name of each renamed option of a method. A blend has the options of its members."""
    names = _METHOD_NAME.findall(spec)
    if names[:1] != ["blend"]:
        names = names[:1]
    return {old: new for name in names for old, new in RENAMED_OPTIONS.get(name, {}).items()}


def _get_unambiguous_renames(spec: str) -> dict[str, str]:
    """Return the renames of a method, except for names that a grid in `spec` keeps, such as a plug-in member's."""
    remaining_options = _GRID_OPTION.findall(_migrate_spec(spec))
    return {old: new for old, new in _get_renames(spec).items() if old not in remaining_options}


def _migrate_spec(spec: str) -> str:
    return _rename_options(spec, _get_renames(spec))


def _migrate_point_label(label: str, user_label: str, spec: str) -> str:
    """Rename the options that a grid appends to `user_label`, which itself never changes."""
    prefix = user_label if label.startswith(user_label) else _RUN_SUFFIX.sub("", user_label)
    if not label.startswith(f"{prefix}:"):
        return label
    return prefix + _rename_options(label.removeprefix(prefix), _get_unambiguous_renames(spec))


def _rename_options(text: str, renames: Mapping[str, str]) -> str:
    """Apply `renames` to the top-level options in `text`, and each member's own renames inside its parentheses.

    If two options of one method would get the same name, as in `cupcf-plus:rounds=5,sweeps=9`, `text` is unchanged.
    """
    scopes: list[tuple[Mapping[str, str], dict[str, str]]] = [(renames, {})]
    has_conflict = False

    def replace_token(match: re.Match[str]) -> str:
        nonlocal has_conflict
        if option := match["option"]:
            scope_renames, old_names = scopes[-1]
            new_name = scope_renames.get(option, option)
            has_conflict |= old_names.setdefault(new_name, option) != option
            return new_name
        if match["member"] is not None:
            scopes.append((_get_renames(text[match.start() :]), {}))
        elif len(scopes) > 1:
            scopes.pop()
        return match[0]

    renamed_text = _TOKEN.sub(replace_token, text)
    return text if has_conflict else renamed_text


def _rename_keys[Value](options: Mapping[str, Value], renames: Mapping[str, str]) -> dict[str, Value]:
    """Rename the keys of `options`, unless two of them would get the same name."""
    renamed_options = {renames.get(name, name): value for name, value in options.items()}
    return renamed_options if len(renamed_options) == len(options) else dict(options)


def _rename_point(method: MethodInfo, renames: Mapping[str, str]) -> MethodInfo:
    return method._replace(
        point=[[renames.get(name, name), value] for name, value in method.params.items()],
        defaults=[renames.get(name, name) for name in method.defaults],
    )


def _migrate_choice(choice: Choice, renames: Mapping[str, str]) -> Choice:
    """Rename the options of a choice. In a blend, each clause of `chosen` starts with its member's label."""
    clauses = []
    for clause in choice.chosen.split("; "):
        members, separator, point = clause.rpartition(": ")
        member = members.rpartition(": ")[2]
        point_renames = _get_renames(member) if "(" in member else renames
        clauses.append(_rename_options(members, {}) + separator + _rename_options(point, point_renames))
    return choice._replace(
        chosen="; ".join(clauses),
        at_edge=[renames.get(name, name) for name in choice.at_edge],
        search_space=tuple(
            domain._replace(name=renames.get(domain.name, domain.name)) for domain in choice.search_space
        ),
    )
