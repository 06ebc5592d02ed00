"""Record where a run came from: its settings, its config file, and the hashes of its inputs that `resume` compares."""

import json
import os
from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cupcf_cli.config.bundled import BUNDLED_CONFIG_DIRECTORY
from cupcf_cli.config.data_entry import get_source_name
from cupcf_cli.config.method_spec import MethodSpec, format_option_value
from cupcf_cli.config.schema import SETTINGS, SPLIT_FILE_KEYS, Config
from cupcf_cli.config.side_inputs import SIDE_INPUT_KEYS
from cupcf_cli.errors import Parameter, RunFolderError
from cupcf_cli.evaluation.external_outputs import find_output_files
from cupcf_cli.experiment.checkpoint import compute_code_fingerprint, compute_digest
from cupcf_cli.experiment.loaded_config import LoadedConfig
from cupcf_cli.experiment.planner import Plan, create_method_info
from cupcf_cli.experiment.session import Session
from cupcf_cli.experiment.side_inputs import find_side_inputs
from cupcf_cli.models.base import NamedMethod, Task
from cupcf_cli.models.composite import get_base_methods
from cupcf_cli.plugins.loader import PluginSnapshot
from cupcf_cli.results.records import MethodInfo
lazy from cupcf_cli.results.serialization import read_manifest


def serialize_config(config: Config, methods: Sequence[NamedMethod]) -> dict[str, Any]:
    """Convert `config` to the JSON values that a run directory stores, with file names instead of paths."""
    record = {key: _strip_directory(key, config.get_value(key)) for key in SETTINGS}
    entries = config.data.sources
    if len(entries) == 1 and not entries[0].overrides:
        record["data"] = entries[0].name
    else:
        record["data"] = [
            {"name": entry.name, **{key: _strip_directory(key, value) for key, value in entry.overrides.items()}}
            for entry in entries
        ]
    training = config.training
    record["seed"] = training.seeds if len(training.seeds) > 1 else training.seeds[0]
    record["options"] = training.options or []
    spec_texts = [[spec.text, spec.label] for spec in training.methods if spec.text]
    record["methods"] = spec_texts or [[named.label, ""] for named in methods]
    return _convert_to_json(record)


def _strip_directory(key: str, value: Any) -> Any:
    return get_source_name(value) if SETTINGS[key].is_path and value is not None else value


def _convert_to_json(values: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(values, default=format_option_value)))


def describe_methods(
    session: Session, methods: Sequence[NamedMethod], side_inputs: Collection[str]
) -> list[MethodInfo]:
    """Describe each method with the run's settings that apply to it, which stay with it when runs are merged.

    `side_inputs` are those that the data has.
    """
    training = session.config.training
    # Only the builder knows the labels of a spec's grid points and Python objects. Building fits nothing.
    specs_by_label = {
        named.label: spec
        for spec in training.methods
        for named in session.builder.build([spec], training.options, training.options, training.trials)
    }
    infos = []
    for named in methods:
        spec = specs_by_label.get(named.label, MethodSpec("", ""))
        settable_options = (named.method.get_params().keys() | named.fixed_params) - spec.options.keys()
        shared_options = {name: values for name, values in training.options.items() if name in settable_options}
        takes_min_votes = "min_votes" in settable_options - shared_options.keys()
        info = create_method_info(named)._replace(
            spec=spec.text if spec.label else "",
            shared_options=_convert_to_json(shared_options),
            trial_count=training.trials,
            min_votes=training.min_votes if takes_min_votes else None,
            side_inputs=[key for key in SIDE_INPUT_KEYS if key in side_inputs and key in find_side_inputs([named])],
        )
        infos.append(info)
    return infos


def get_config_id(loaded_config: LoadedConfig, run_directory: Path) -> str:
    """Return an ID of the config file that reveals no local path, or "" if there is none or it is overridden."""
    path = loaded_config.path
    if path is None or loaded_config.overridden_keys:
        return ""
    if path.resolve().parent == BUNDLED_CONFIG_DIRECTORY.resolve():
        return path.stem
    relative_path = os.path.relpath(path.resolve(), run_directory.resolve())
    return compute_digest(os.fsencode(relative_path))


def validate_default_directory(loaded_config: LoadedConfig, first_plan: Plan, run_directory: Path) -> None:
    """Reject a directory that has another config's results. Config files of one name share a default directory."""
    manifest = read_manifest(run_directory)
    if manifest is None or manifest.get("source") == get_config_id(loaded_config, run_directory):
        return
    record = serialize_config(loaded_config.config, first_plan.methods)
    has_same_settings = all(record.get(key) in (value, []) for key, value in manifest["config"].items())
    if not has_same_settings or manifest["data"]["fingerprint"] != first_plan.data.dataset.fingerprint:
        raise RunFolderError(
            t"{run_directory} holds the results of another config. Choose a directory with {Parameter('out')}, or "
            t"remove that one."
        )


def compute_input_hashes(config: Config, plans: Sequence[Plan], plugins: PluginSnapshot) -> dict[str, str]:
    """Hash the data, the config and the code, which are all that a work item's result depends on."""
    methods = plans[0].methods
    data_chunks = []
    for plan in plans:
        dataset = plan.data.dataset
        data_chunks.append(f"{dataset.fingerprint} {dataset.scale}".encode())
        arrays = [dataset.timestamps, dataset.file_roles, *chain(*plan.data.splits)]
        data_chunks += [array.tobytes() for array in arrays if array is not None]
        data_chunks += [f"{key} {value.compute_fingerprint()}".encode() for key, value in dataset.side_inputs.items()]
    data_chunks += [external.output.digest.encode() for external in find_output_files(methods)]

    config_record = serialize_config(config, methods) | {
        "data": [repr((plan.metric_config, plan.negatives and plan.negatives.identifier)) for plan in plans],
        **dict.fromkeys([*SPLIT_FILE_KEYS, *SIDE_INPUT_KEYS, "published", "timings"], ""),
        "labels": [named.label for named in methods],
    }

    code_versions = [compute_code_fingerprint(), np.__version__, plugins.digest, repr(plugins.library_mtimes)]
    if _uses_unhashed_code(methods, plugins.sources):
        code_versions.append(os.urandom(8).hex())
    return {
        "data": compute_digest(*data_chunks),
        "config": compute_digest(json.dumps(config_record).encode()),
        "code": compute_digest(repr(code_versions).encode()),
    }


def _uses_unhashed_code(methods: Sequence[NamedMethod], plugin_modules: Collection[str]) -> bool:
    """Whether a method runs code from a notebook or script. No hash covers that, so such a run is never resumed."""
    modules = set()
    for method in get_base_methods((named.method for named in methods), *Task):
        functions = [getattr(value, "function", None) for value in vars(method).values()]
        modules |= {type(method).__module__, *(function.__module__ for function in functions if function is not None)}
    return any(not module.startswith("cupcf_cli.") and module not in plugin_modules for module in modules)
