import pytest

from rfsense import emitters


@pytest.fixture(scope="session")
def scene():
    return emitters.simulate(transmitters=4, recordings=5, records=5, samples=3000, seed=3)


@pytest.fixture(scope="session")
def known(scene):
    """Three transmitters, by four recordings each. The fifth recordings and tx4 are left to test with."""
    recordings = {name: own[:4] for name, own in scene.recordings.items() if name != "tx4"}
    return emitters.enroll(recordings, sample_rate=scene.sample_rate)
