"""LU factorisation of one panel, with partial pivoting.

Choosing a pivot needs the whole column, so a panel belongs to one thread group, whose invocations
share out its rows. The cost is that group's traffic with memory, and its waits. So it goes by
strips of a few columns, which stay in registers. A strip is brought up to date by one reading of
the earlier columns, and is then eliminated.

Within a strip, no row moves: a pivot's row is passed through workgroup memory, and then retires.
The exchanges are made in the buffer when the strip is done, so only then is there a storage
barrier. A panel that is too tall for the registers takes its rows in sections, and reloads them.
"""

from typing import NamedTuple

from wgarray._codegen.scalar import real
from wgarray._codegen.scalar.tracing import Var, counting, otherwise, wgsl_function, when
from wgarray._codegen.scalar.value import Complex, Expr, Scalar, constant, select, smaller, u32
from wgarray._codegen.shader import THREADS, Shader, Shared, barrier, full_barrier
from wgarray._codegen.step import Step, ceil_div
from wgarray._codegen.target import Target
from wgarray._dtypes import component, is_complex
from wgarray._kernels.linalg.arithmetic import (
    add_product_real_first,
    division_by,
    from_real,
    negative,
    shared_numbers,
)
from wgarray._kernels.linalg.matrix_stack import Stack, StackThreadGroup, stack_group_step

HELD_NUMBERS = 64  # the real numbers that an invocation keeps in registers
FEW_HELD_NUMBERS = 32  # the same, on a device with few registers or a slow compiler
NARROW_STRIP, WIDE_STRIP = 4, 16  # the fewest columns in a strip, and the most
# The fewest rows that an invocation holds of a matrix that is taller than a workgroup. Each power
# of two from here up is another shader.
FEWEST_ROWS = 4
FAN_IN = 4  # the candidates for a pivot that an invocation compares between two barriers
_NO_ROW = 0xFFFFFFFF

_Candidate = tuple[Expr, Expr]  # the key of a possible pivot, and its row


class _Holding(NamedTuple):
    """What an invocation keeps in registers."""

    rows: int
    columns: int
    in_sections: bool  # whether it has more rows than those


def _holding(target: Target, stack: Stack, height: int) -> _Holding:
    """Return the widest strip that fits in the registers, for a panel of this height."""
    room = FEW_HELD_NUMBERS if target.few_registers or target.through_fxc else HELD_NUMBERS
    room >>= is_complex(stack.dtype)
    if target.slowdown(stack.dtype) > 1 or stack.rows <= WIDE_STRIP:
        room = NARROW_STRIP
    rows = 1
    if stack.rows > THREADS:
        rows = max(FEWEST_ROWS, 1 << (ceil_div(height, THREADS) - 1).bit_length())
    if rows * NARROW_STRIP > room:
        return _Holding(room // NARROW_STRIP, NARROW_STRIP, True)
    return _Holding(rows, min(WIDE_STRIP, room // rows), False)


def panel(target: Target, stack: Stack, block: range, pivots: int, earlier: int) -> Step:
    """Return a step that factorises a block of columns, from the diagonal down.

    Each pivot's row, counted from the block's first, is stored in the matrix from position `pivots`
    on. The exchanges also move the rows of the `earlier` columns before the block.
    """
    height, width = stack.rows - block.start, len(block)
    holding = _holding(target, stack, height)
    numbers = {"corner": stack.at(block.start, block.start), "height": height, "width": width}
    lanes = max(height, holding.columns, earlier + width)
    return stack_group_step(
        stack, _panel, (holding,), stack.matrices, lanes, pivots=pivots, earlier=earlier, **numbers
    )


def _pivot_key(x: Scalar) -> Expr:
    """Return LAPACK's measure of a pivot as an integer, whose order is total with NaN on top."""
    if isinstance(x, Complex):
        x = real.absolute(x.re) + real.absolute(x.im)
    return real.magnitude_bits(x)


@wgsl_function
def _better(x: _Candidate, y: _Candidate) -> _Candidate:
    """Return the candidate with the greater key, or else the earlier row."""
    found: _Candidate = select((y[0] > x[0]) | ((y[0] == x[0]) & (y[1] < x[1])), y, x)
    return found


def _best_of_group(shader: Shader, threads: StackThreadGroup, mine: _Candidate) -> _Candidate:
    """Return the best of a thread group's candidates. A barrier must precede the next call."""
    candidates, step = Shared(mine, THREADS), FAN_IN.bit_length() - 1
    candidates[shader.lane] = mine
    barrier()
    with counting(u32(0), shader.parameter("team_bits"), step) as level:
        left = threads.size >> level
        kept = (left + (FAN_IN - 1)) >> step
        with when(threads.rank < kept):
            best = candidates[shader.lane]
            for turn in range(1, FAN_IN):
                other = (threads.rank + kept * turn) & left - 1
                best = _better(best, candidates[threads.first_lane + other])
            candidates[shader.lane] = best
        barrier()
    return candidates[threads.first_lane]


class _Panel:
    """A thread group's panel, and the workgroup memory through which its invocations pass rows.

    Attributes:
        lines: Room for two rows of a strip, so that one can be written while the other is read.
        sources: For each column, the row that its pivot had when the strip began.
        partners: For each column, the row that its own is exchanged with.
    """

    def __init__(self, shader: Shader, holding: _Holding) -> None:
        self.shader, self.holding, self.threads = shader, holding, StackThreadGroup(shader)
        self.dtype, self.height = shader.buffers[0].dtype, shader.parameter("height")
        self.origin = select(self.threads.active, self.threads.index, 0) * shader.parameter("size")
        self._corner = self.origin + shader.parameter("corner")
        self.lines = shared_numbers(self.dtype, 2 * THREADS)
        self.sources, self.partners = Shared(u32(0), THREADS), Shared(u32(0), THREADS)

    def column(self, j: Expr) -> Expr:
        """Return the position of a column's first row."""
        return self._corner + j * self.shader.parameter("pitch")

    def put_line(self, line: Expr, values: list[Scalar]) -> None:
        for c, value in enumerate(values):
            self.lines[line + c] = value

    def exchange_rows(self, start: Expr, stop: Expr) -> None:
        """Make a strip's exchanges, with an invocation for each column."""
        shader, threads, earlier = self.shader, self.threads, self.shader.parameter("earlier")
        full_barrier()
        with when(threads.active & (threads.rank < earlier + shader.parameter("width"))):
            column = self.column(threads.rank - earlier)
            with counting(start, stop) as j:
                cells = column + j, column + self.partners[threads.first_lane + j]
                for cell, value in zip(cells[::-1], [shader.load(0, x) for x in cells]):
                    shader.store(0, cell, value)
        full_barrier()


class _Section:
    """An invocation's rows of a strip, in registers. A row is live until it gives a pivot."""

    def __init__(self, panel: _Panel, top: Expr, j: Expr, start: Expr, stop: Expr) -> None:
        """Load the section that begins at row `top`, from column j of the strip `start:stop` on."""
        self._panel, self._top, self._start, self._stop = panel, top, start, stop
        threads, holding = panel.threads, panel.holding
        self._first = top + threads.rank
        rows = [self._first + threads.size * r for r in range(holding.rows)]
        self._rows = [smaller(row, panel.height - 1) for row in rows]
        columns = [panel.column(smaller(j + c, stop - 1)) for c in range(holding.columns)]
        self._cells = [[Var(panel.shader.load(0, x + row)) for x in columns] for row in self._rows]
        live = u32(0)
        for r, row in enumerate(rows):
            live |= select(row < panel.height, u32(1 << r), 0)
        self._live = Var(select(threads.active, live & ~select(rows[0] < start, u32(1), 0), 0))

    def _each_row(self) -> list[tuple[Expr, Expr, list[Var]]]:
        """Return whether each row is live, its number, and its cells."""
        live = self._live.get()
        return [(live & 1 << r != 0, *x) for r, x in enumerate(zip(self._rows, self._cells))]

    def _subtract(self, multipliers: list[Scalar], line: Expr, shift: int) -> None:
        """Subtract multiples of a line from the rows, and move their cells `shift` to the left."""
        for c in range(shift, self._panel.holding.columns):
            factor = negative(self._panel.lines[line + c])
            for x, cells in zip(multipliers, self._cells):
                cells[c - shift].set(add_product_real_first(cells[c].get(), x, factor))

    def catch_up(self) -> None:
        """Eliminate the columns before the strip. The first section finds U's rows as it goes."""
        panel, shader, threads = self._panel, self._panel.shader, self._panel.threads
        has_column = threads.active & (threads.rank < self._stop - self._start)
        own, is_first = panel.column(self._start + threads.rank), self._top == 0
        with counting(u32(0), self._start) as k:
            column, line = panel.column(k), (k & 1) * THREADS + threads.first_lane
            multipliers = [shader.load(0, column + row) for row in self._rows]
            with when(self._first == k):
                panel.put_line(line, [x.get() for x in self._cells[0]])
            if panel.holding.in_sections:
                with when(has_column & ~is_first):
                    panel.lines[line + threads.rank] = shader.load(0, own + k)
            barrier()
            with when(has_column & is_first):
                shader.store(0, own + k, panel.lines[line + threads.rank])
            self._subtract(multipliers, line, 0)

    def candidate(self) -> _Candidate:
        """Return the best pivot in the first column of the registers."""
        best = _pivot_key(constant(0, self._panel.dtype)), u32(_NO_ROW)
        for is_live, row, cells in reversed(self._each_row()):
            key = _pivot_key(cells[0].get())
            best = select(is_live & (key >= best[0]), (key, row), best)
        return best

    def publish(self, wanted: Expr) -> None:
        """Put one of the rows in the first line."""
        for r, cells in enumerate(self._cells):
            with when(self._first + self._panel.threads.size * r == wanted):
                self._panel.put_line(self._panel.threads.first_lane, [x.get() for x in cells])

    def retire(self, row: Expr) -> None:
        """Make a row no longer live, if it is one of these."""
        panel, offset = self._panel, row - self._first
        r = offset >> panel.shader.parameter("team_bits")
        is_mine = (offset & panel.threads.size - 1 == 0) & (r < panel.holding.rows)
        self._live.set(self._live.get() & ~select(is_mine, u32(1) << (r & 31), 0))

    def eliminate(self, j: Expr, key: Expr) -> None:
        """Eliminate column j by the pivot's row in the first line, and store the multipliers."""
        panel, line = self._panel, self._panel.threads.first_lane
        # A column of zeros needs no elimination.
        quotient = division_by(select(key == 0, constant(1, panel.dtype), panel.lines[line]))
        multipliers, column = [quotient(cells[0].get()) for cells in self._cells], panel.column(j)
        for (is_live, row, _), x in zip(self._each_row(), multipliers):
            with when(is_live):
                panel.shader.store(0, column + row, x)
        self._subtract(multipliers, line, 1)

    def store(self, j: Expr) -> None:
        """Store the live rows, whose first cells belong to column j."""
        rows = self._each_row()
        for c in range(self._panel.holding.columns):
            with when(j + c < self._stop):
                column = self._panel.column(j + c)
                for is_live, row, cells in rows:
                    with when(is_live):
                        self._panel.shader.store(0, column + row, cells[c].get())


def _choose_pivot(panel: _Panel, j: Expr, mine: _Candidate, place: Var) -> tuple[Expr, Expr]:
    """Return the key of column j's pivot and whether it is this invocation's, and note its row.

    `place` is where the exchanges so far would have put the invocation's first row. No other row is
    ever displaced, since a thread group is at least as large as the panel is wide.
    """
    threads, (key, row) = panel.threads, mine
    position = select(row == threads.rank, place.get(), row)
    key, partner = _best_of_group(panel.shader, threads, (key, position))
    place.set(select(place.get() == j, partner, place.get()))
    wins = threads.active & (position == partner)
    with when(wins):
        panel.sources[threads.first_lane + j] = row
        panel.partners[threads.first_lane + j] = partner
    return key, wins


def _held_strip(panel: _Panel, start: Expr, stop: Expr) -> None:
    """Factorise a strip whose rows all fit in the registers."""
    threads, place = panel.threads, Var(panel.threads.rank)
    section = _Section(panel, u32(0), start, start, stop)
    section.catch_up()
    with counting(start, stop) as j:
        mine = section.candidate()
        key, wins = _choose_pivot(panel, j, mine, place)
        with when(wins):
            section.publish(mine[1])
        barrier()
        source = panel.sources[threads.first_lane + j]
        with when(threads.active & (j + threads.rank < stop)):
            cell = panel.column(j + threads.rank) + source
            panel.shader.store(0, cell, panel.lines[panel.shader.lane])
        section.retire(source)
        section.eliminate(j, key)


def _strip_in_sections(panel: _Panel, start: Expr, stop: Expr) -> None:
    """Factorise a strip with one pass over its sections to catch up, and one for each column."""
    shader, threads, holding = panel.shader, panel.threads, panel.holding
    nothing = _pivot_key(constant(0, panel.dtype)), u32(_NO_ROW)
    place, key = Var(threads.rank), Var(nothing[0])
    with counting(start, stop + 1) as j:
        mine, is_new = Var(nothing), j == start
        with counting(u32(0), panel.height, threads.size * holding.rows) as top:
            section = _Section(panel, top, select(is_new, j, j - 1), start, stop)
            with when(is_new):
                section.catch_up()
            with otherwise():
                with counting(start, j) as k:
                    section.retire(panel.sources[threads.first_lane + k])
                section.eliminate(j - 1, key.get())
            section.store(j)
            mine.set(_better(mine.get(), section.candidate()))
        with when(j < stop):
            found, wins = _choose_pivot(panel, j, mine.get(), place)
            key.set(found)
            with when(wins):
                columns = [panel.column(smaller(j + c, stop - 1)) for c in range(holding.columns)]
                row = mine.get()[1]
                panel.put_line(threads.first_lane, [shader.load(0, x + row) for x in columns])
            barrier()


def _panel(shader: Shader, holding: _Holding) -> None:
    """Write the kernel of `panel`."""
    panel, width = _Panel(shader, holding), shader.parameter("width")
    with counting(u32(0), width, holding.columns) as start:
        stop = smaller(start + holding.columns, width)
        (_strip_in_sections if holding.in_sections else _held_strip)(panel, start, stop)
        panel.exchange_rows(start, stop)
    with when(panel.threads.active & (panel.threads.rank < width)):
        number = from_real(panel.partners[shader.lane].to(component(panel.dtype)), panel.dtype)
        shader.store(0, panel.origin + shader.parameter("pivots") + panel.threads.rank, number)
