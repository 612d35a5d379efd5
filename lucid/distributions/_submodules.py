"""PyTorch keeps each distribution in a module of its own, and packages import from those."""

import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lucid._publishing import publish
from lucid.distributions import _matrices, _relaxed, _von_mises
from lucid.distributions._distribution import Distribution

#: The modules whose names are not those of their classes in snake case.
_IRREGULAR = {
    "ExponentialFamily": "exp_family",
    "FisherSnedecor": "fishersnedecor",
    "LKJCholesky": "lkj_cholesky",
    "LowRankMultivariateNormal": "lowrank_multivariate_normal",
    "OneHotCategoricalStraightThrough": "one_hot_categorical",
    "RelaxedOneHotCategorical": "relaxed_categorical",
    "StudentT": "studentT",
}
#: What only those modules have, with the private helpers that packages use.
_FURTHER: dict[str, dict[str, Any]] = {
    "relaxed_bernoulli": {"LogitRelaxedBernoulli": _relaxed.LogitRelaxedBernoulli},
    "relaxed_categorical": {"ExpRelaxedCategorical": _relaxed.ExpRelaxedCategorical},
    "multivariate_normal": {
        "_batch_mahalanobis": _matrices.mahalanobis,
        "_batch_mv": _matrices.product,
        "_precision_to_scale_tril": _matrices.factor_of_inverse,
    },
    "lowrank_multivariate_normal": {
        "_batch_capacitance_tril": _matrices.capacitance_factor,
        "_batch_lowrank_logdet": _matrices.low_rank_log_det,
        "_batch_lowrank_mahalanobis": _matrices.low_rank_mahalanobis,
    },
    "von_mises": {"_log_modified_bessel_fn": _von_mises.log_bessel},
}


def add_to(package: ModuleType) -> None:
    """Make the modules. A name that one lacks is looked up in the package."""
    contents: dict[str, dict[str, Any]] = {}
    for name in package.__all__:
        value = getattr(package, name)
        if isinstance(value, type) and issubclass(value, Distribution):
            home = _IRREGULAR.get(name) or re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()
            contents.setdefault(home, dict(_FURTHER.get(home, {})))[name] = value

    def inherited(name: str) -> Any:
        if name not in package.__all__:
            raise AttributeError(f"this module of {package.__name__} has no attribute {name!r}")
        return getattr(package, name)

    for home, names in contents.items():
        path = f"{package.__name__}.{home}"
        module = sys.modules[path] = ModuleType(path)
        listed = sorted(name for name in names if not name.startswith("_"))
        vars(module).update(names, __all__=listed, __getattr__=inherited)
        module.__spec__ = ModuleSpec(path, None)
        setattr(package, home, module)
        publish(path)
