from .curves import Curves as Curves
from .curves import measure as measure
from .design import Design as Design
from .figures import curve_figure as curve_figure
from .findings import StudyResult as StudyResult
from .running import study as study
from .scene import Scene as Scene
from .sweep import Sweep as Sweep
