"""scikit-learn estimators over jaxreg. They need `pip install "jaxreg[sklearn]"`."""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'jaxreg.sklearn needs scikit-learn: pip install "jaxreg[sklearn]"', name=error.name
    ) from error

from jaxreg.sklearn.kernel import KernelRidgeRegressor
from jaxreg.sklearn.penalised import (
    ElasticNetClassifier,
    ElasticNetCVClassifier,
    ElasticNetCVRegressor,
    ElasticNetRegressor,
)
from jaxreg.sklearn.unpenalised import GLMRegressor, LogisticClassifier, OLSRegressor

__all__ = [
    "ElasticNetCVClassifier",
    "ElasticNetCVRegressor",
    "ElasticNetClassifier",
    "ElasticNetRegressor",
    "GLMRegressor",
    "KernelRidgeRegressor",
    "LogisticClassifier",
    "OLSRegressor",
]
