from .covariance import Estimator as Estimator
from .subspace import Energies as Energies
from .training import Windows as Windows
from .whitening import estimate_covariance as estimate_covariance
from .whitening import inverse_root as inverse_root
from .whitening import whiten as whiten
from .whitening import whitened_energies as whitened_energies
from .whitening import whitening_matrix as whitening_matrix
