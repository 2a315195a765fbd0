from jaxreg.arrays.ols import ols
from jaxreg.arrays.glm import glm
from jaxreg.arrays.influence import influence
