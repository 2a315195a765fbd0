"""scikit-learn estimators over jaxreg."""
