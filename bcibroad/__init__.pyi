from .errors import InputError as InputError
from .learners.elm import ELMClassifier as ELMClassifier
from .learners.elm import ELMRegressor as ELMRegressor
from .learners.lpbls import LPBLSClassifier as LPBLSClassifier
from .learners.lpbls import LPBLSRegressor as LPBLSRegressor
