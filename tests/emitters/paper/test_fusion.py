import numpy as np
from sklearn.cross_decomposition import CCA

from rfsense.emitters import CcaFusion


def test_correlations_agree_with_scikit_learn(rng):
    shared = rng.normal(size=(300, 3))
    first, second = (shared @ rng.normal(size=(3, n)) + rng.normal(size=(300, n)) for n in (6, 4))
    theirs = CCA(4, tol=1e-12, max_iter=5000).fit_transform(first, second)
    expected = np.diag(np.corrcoef(*theirs, rowvar=False), 4)
    table = np.hstack([first, second])
    fusion = CcaFusion(split=6, ridge=0).fit(table)
    assert np.allclose(fusion.correlations_, expected, atol=1e-6)
    joined = fusion.transform(table)
    assert np.allclose(
        np.corrcoef(joined.T), np.eye(8) + np.diag(expected, 4) + np.diag(expected, -4), atol=1e-6
    )
    assert np.allclose(CcaFusion(6, "sum", 0).fit_transform(table), joined[:, :4] + joined[:, 4:])
