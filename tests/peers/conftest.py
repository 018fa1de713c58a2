"""Settings for the libraries that wgarray is compared with."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it once, on import
