import subprocess
import sys

import pytest

SCRIPT = """
import sys
from rfsense.cli.start_up import put_off_numpy_tools

put_off_numpy_tools()
import numpy, scipy.special

print("numpy.f2py.f2py2e" in sys.modules, "numpy.testing._private" in sys.modules)
numpy.testing.assert_equal(1, 1)
from numpy.testing import assert_allclose
print("numpy.testing._private" in sys.modules)
"""


@pytest.mark.slow
def test_numpys_tools_load_only_when_they_are_used():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False", "False", "True"]
