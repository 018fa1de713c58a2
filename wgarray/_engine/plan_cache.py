"""The loaded plans of one device, found by their programs' keys."""

from collections.abc import Hashable

from wgarray._codegen.target import Target
from wgarray._engine.loaded_plan import LoadedPlan
from wgarray._engine.plan import Plan, make_plan
from wgarray._engine.program import Options, Program
from wgarray._engine.resizing.formulas import Formulas
from wgarray._engine.resizing.outlines import Outline
from wgarray._engine.resizing.passes import find_cuts
from wgarray._engine.resizing.stitching import stitch
from wgarray._lru import LruCache
from wgarray._runtime.interface import Runtime

MAX_KEYS = 512
MAX_VARIANTS = 4  # the plans of one key, which assume different things about offsets


class PlanCache:
    """Makes, loads and keeps plans. Callers hold the stream's lock.

    Attributes:
        options: The optimisations with which plans are made.
        made: How many plans the planner has made.
        formulas: What gives the plans of programs that differ from earlier ones only in sizes.
    """

    def __init__(self, target: Target, runtime: Runtime) -> None:
        self.options = Options()
        self.made = 0
        self.formulas = Formulas(target)
        self._target = target
        self._runtime = runtime
        self._variants: LruCache[Hashable, list[LoadedPlan]] = LruCache(MAX_KEYS)

    def find(self, program: Program) -> LoadedPlan:
        """Return a plan that runs the program, from the cache if one there fits."""
        variants = self._variants.get(program.key) or []
        for loaded in variants:
            if loaded.guard.holds(program.words):
                return loaded
        loaded = self._load(program)
        self._variants.put(program.key, [loaded, *variants[: MAX_VARIANTS - 1]])
        return loaded

    def make(self, program: Program) -> LoadedPlan:
        """Make and load a plan, without keeping it."""
        return LoadedPlan(self._plan(program), self._runtime)

    @property
    def _max_effort(self) -> float:
        return self._runtime.submission_seconds * self._runtime.rate

    def _plan(self, program: Program) -> Plan:
        self.made += 1
        start = self._runtime.start_compiling
        return make_plan(program, self._target, self.options, self._max_effort, on_shader=start)

    def _load(self, program: Program) -> LoadedPlan:
        """Load a plan that is not in the cache, with as little planning as formulas allow."""
        nbytes = max([node.layout.nbytes for node in program.numbers], default=0)
        if nbytes > self._target.binding_bytes:  # the plan then depends on where windows end
            return self.make(program)
        if cuts := find_cuts(program):
            plan = stitch(program, cuts, self._plan_part, self._target, self.options.reuse)
            return LoadedPlan(plan, self._runtime)
        outline, words = Outline(program.nodes, program.kept), program.words.tolist()
        if (known := self.formulas.evaluate(outline, words, self._max_effort)) is not None:
            return LoadedPlan(known, self._runtime)
        loaded = self.make(program)
        self.formulas.learn(outline, words, self.options, self._max_effort, loaded.plan)
        return loaded

    def _plan_part(self, outline: Outline, words: list[int]) -> Plan:
        plan = self.formulas.evaluate(outline, words, self._max_effort)
        if plan is None:
            plan = self._plan(outline.program())
            self.formulas.learn(outline, words, self.options, self._max_effort, plan)
        return plan

    def configure(self, options: Options) -> None:
        """Forget all plans, and make the next ones with other options."""
        self.options = options
        self.clear()

    def clear(self) -> None:
        self._variants.clear()
        self.formulas.clear()
