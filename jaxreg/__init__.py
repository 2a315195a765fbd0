from jaxreg.arrays.ols import ols
