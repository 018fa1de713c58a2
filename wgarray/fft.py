"""`numpy.fft`. The transforms run on the host, as counted fallbacks."""

from wgarray._numpy.mirror import mirror as _mirror

__getattr__ = _mirror("numpy.fft", globals())
