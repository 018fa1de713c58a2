"""Counters of the work done, summed over all devices."""

import dataclasses


@dataclasses.dataclass(slots=True)
class Counters:
    """The figures that `wgarray.stats` returns, and the bytes of the transfers."""

    dispatches: int = 0
    submits: int = 0
    compiles: int = 0
    uploads: int = 0
    downloads: int = 0
    host_operations: int = 0
    host_fallbacks: int = 0
    bytes_in_use: int = 0
    peak_bytes: int = 0
    moved_bytes: int = 0

    def as_dict(self) -> dict[str, int]:
        return {name: x for name, x in dataclasses.asdict(self).items() if name != "moved_bytes"}

    def reset(self) -> None:
        self.dispatches = self.submits = self.compiles = 0
        self.uploads = self.downloads = self.moved_bytes = 0
        self.host_operations = self.host_fallbacks = 0
        self.peak_bytes = self.bytes_in_use


counters = Counters()
