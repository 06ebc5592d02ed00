"""Import every module of built-in methods. A new module must be added to `_MODULES`, or to `_NEURAL_MODULES`."""

from dataclasses import replace
from types import ModuleType

from cupcf_cli.config.declarations import find_declarations
from cupcf_cli.evaluation import external_outputs
from cupcf_cli.models.baselines import means, popular, random_scores
from cupcf_cli.models.clustering import kmeans
from cupcf_cli.models.ensemble import blend, plus
from cupcf_cli.models.factorization import bpr, ials, mf, non_negative, svdpp
from cupcf_cli.models.factorization.bayes import method as bayes
from cupcf_cli.models.graph import chebycf, rp3beta, spectral
from cupcf_cli.models.knn import presets, slope_one
from cupcf_cli.models.knn.predictors import PREDICTORS
from cupcf_cli.models.linear import ease, slim
from cupcf_cli.models.neural import lightgcn, mult_vae, sasrec
from cupcf_cli.models.registry import BUILT_IN_LAYER, Registry, RegistryEntry
from cupcf_cli.models.sequential import markov, ridge, rules
from cupcf_cli.papers import cupcf, cupcf_baselines, recent_measures, relativeness
from cupcf_cli.plugins.layers import create_plugin_entry
from cupcf_cli.similarity import classic

_NEURAL_MODULES = (mult_vae, lightgcn, sasrec)
_MODULES = (
    *(cupcf, relativeness, classic, cupcf_baselines, recent_measures, presets, slope_one, blend),
    *(kmeans, mf, svdpp, non_negative, bayes, means),
    *(popular, random_scores, rp3beta, ease, slim, ials, bpr, spectral, chebycf),
    *(markov, rules, ridge),
    *_NEURAL_MODULES,
    *(plus, external_outputs),
)


def create_built_in_registry() -> Registry:
    """Create a registry of the built-ins, in the order of `_MODULES`, which does not depend on the import order."""
    return Registry((entry for module in _MODULES for entry in _list_entries(module)), PREDICTORS)


def _list_entries(module: ModuleType) -> list[RegistryEntry]:
    if module in _NEURAL_MODULES:
        entries = map(create_plugin_entry, find_declarations(vars(module).values()))
        return [replace(entry, status="S", module=module.__name__, needs_torch=True) for entry in entries]
    return [entry for entry in BUILT_IN_LAYER.values() if entry.module == module.__name__]
