"""The loaded plans of one device, found by their programs' keys."""

from collections.abc import Hashable

from wgarray._codegen.target import Target
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.plan import make_plan
from wgarray._engine.program import Options, Program
from wgarray._lru import LruCache
from wgarray._runtime.interface import Runtime

MAX_KEYS = 512
MAX_VARIANTS = 4  # the plans of one key, which assume different things about offsets


class PlanCache:
    """Makes, loads and keeps plans. Callers hold the stream's lock.

    Attributes:
        options: The optimisations with which plans are made.
        made: How many plans have been made.
    """

    def __init__(self, target: Target, runtime: Runtime) -> None:
        self.options = Options()
        self.made = 0
        self._target = target
        self._runtime = runtime
        self._variants: LruCache[Hashable, list[LoadedPlan]] = LruCache(MAX_KEYS)

    def find(self, program: Program) -> LoadedPlan:
        """Return a plan that runs the program, from the cache if one there fits."""
        variants = self._variants.get(program.key) or []
        for loaded in variants:
            if loaded.guard.holds(program.words):
                return loaded
        loaded = self.make(program)
        self._variants.put(program.key, [loaded, *variants[: MAX_VARIANTS - 1]])
        return loaded

    def make(self, program: Program) -> LoadedPlan:
        """Make and load a plan, without keeping it."""
        self.made += 1
        max_effort = self._runtime.submission_seconds * self._runtime.rate
        return LoadedPlan(make_plan(program, self._target, self.options, max_effort), self._runtime)

    def configure(self, options: Options) -> None:
        """Forget all plans, and make the next ones with other options."""
        self.options = options
        self.clear()

    def clear(self) -> None:
        self._variants.clear()
