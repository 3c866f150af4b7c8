"""Run a batch: which threads go next."""

from collections import deque
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.engine import progress
from explainer.simulator.engine.batch import Batch
from explainer.simulator.engine.collectives import Arrival, Collectives, Leaving
from explainer.simulator.engine.events import Indices, Plugin, StopLaunch
from explainer.simulator.engine.progress import LONG_LOOP, Effort, Sight, Watch
from explainer.simulator.engine.steps import Registers, Step
from explainer.simulator.frontend.ir import WARP_SIZE, Loop, Numbers, Program, Register

# One turn to try an atomic, and one more to see that it was in vain.
SPINS_BEFORE_YIELDING = 2
MAX_CALL_DEPTH = 200


@dataclass
class ThreadGroup:
    """Threads that run in lockstep. `pool` has them by the step that they are at, and the earliest go first."""

    pool: dict[int, Indices]
    watches: dict[Loop, Watch] = field(default_factory=dict)
    turns: int = 0
    cost: int = 0
    changes: int = 0

    def part(self, number: int, active: Indices) -> "ThreadGroup":
        """Return a cohort of some of these threads, with the same past."""
        watches = {loop: copy(watch) for loop, watch in self.watches.items()}
        return ThreadGroup({number: active}, watches, self.turns, self.cost, self.changes)


class Scheduler:
    """Runs all threads as one cohort. Given each thread's `cohorts`, one at a time runs until it must wait."""

    def __init__(self, program: Program, steps: list[Step], batch: Batch, cohorts: Indices | None) -> None:
        self._program, self._steps, self._batch, self._cohorts = program, steps, batch, cohorts
        self._registers, self._collectives = Registers(program.zeros, batch.everyone), Collectives(batch)
        self._later: deque[ThreadGroup] = deque()
        self._tests: dict[Any, tuple[Numbers, ...]] = {}
        self._changes_before, self._scouts_left = 0, 2
        self._idle_since, self._idle_rounds, self._idle_turns = (0, 0), 0, 0

    def run(self) -> None:
        """Run every thread to its end."""
        prologue, everyone, cohort = self._steps[0], self._batch.everyone, ThreadGroup({})
        prologue.run(self._batch, everyone, self._registers)
        self._start(cohort, prologue.successors[0], everyone)
        while cohort.pool or self._later or self._collectives.waiting:
            cost = cohort.cost
            self._drain(cohort)
            self._batch.run.cost += cohort.cost - cost
            self._resume(cohort, self._collectives.retry())
            if not cohort.pool and self._later:
                cohort, self._changes_before = self._later.popleft(), self._batch.changes
            elif not cohort.pool and self._collectives.waiting:
                self._resume(cohort, self._collectives.give_up())

    def _drain(self, cohort: ThreadGroup) -> None:
        steps, batch, registers, pool = self._steps, self._batch, self._registers, cohort.pool
        hearers = [each.step for each in batch.run.plugins if type(each).step is not Plugin.step]
        while pool:
            number = min(pool)
            active, step = pool.pop(number), steps[number]
            for hear in hearers:
                hear(number, active)
            run, end, successors, cost, block = step
            cohort.cost += cost
            if end == "back_edge":
                self._turn(cohort, block.detail, successors[0], active)
                continue
            operands = run(batch, active, registers)
            if end == "test":
                self._tests[block], end = operands, "branch"
            if end == "branch":
                condition = operands[0]
                yes = np.count_nonzero(condition) if condition.ndim else len(active) if condition else 0
                if yes and yes < len(active):
                    self._add(pool, successors[0], active[condition])
                    self._add(pool, successors[1], active[~condition])
                else:
                    self._add(pool, successors[not yes], active)
            elif end == "jump":
                self._add(pool, successors[0], active)
            elif end == "enter":
                self._watch(cohort, block.detail.detail)
                self._add(pool, successors[0], active)
            elif end == "collective":
                site, collective = block.detail
                self._resume(
                    cohort, self._collectives.arrive(collective, Arrival(step, site, active, operands))
                )
            elif end == "call":
                self._call(cohort, step, active, operands)
            elif end == "return":
                self._assign(block.results, active, operands)
            else:
                self._exit(step, active)

    def _add(self, pool: dict[int, Indices], number: int, active: Indices) -> None:
        if number in pool:
            everyone = self._batch.everyone
            if len(pool[number]) + len(active) == len(everyone):
                active = everyone
            else:
                active = np.concatenate([pool[number], active])
                active.sort(kind="stable")
        pool[number] = active

    def _start(self, cohort: ThreadGroup, number: int, active: Indices) -> None:
        if self._cohorts is None or self._batch.callers:
            self._add(cohort.pool, number, active)
            return
        cohorts = self._cohorts[active]
        self._later += (cohort.part(number, active[cohorts == each]) for each in np.unique(cohorts))

    def _resume(self, cohort: ThreadGroup, leaving: Leaving) -> None:
        arrived: dict[int, Indices] = {}
        for arrival, results in leaving:
            self._assign(arrival.step.block.results, arrival.active, results)
            self._add(arrived, arrival.step.successors[0], arrival.active)
        for number, active in arrived.items():
            self._start(cohort, number, active)

    def _assign(self, registers: tuple[Register, ...], active: Indices, values: tuple[Numbers, ...]) -> None:
        for register, value in zip(registers, values, strict=True):
            self._registers.write(register.number, active, value)

    def _exit(self, step: Step, active: Indices) -> None:
        self._collectives.exit(active)
        self._batch.announce("exit", active)
        if step.block.detail:
            site, error_type, arguments = step.block.detail
            error = error_type(*arguments)
            self._batch.run.raised = self._batch.run.raised or error
            self._batch.announce("raised", site, active, error)
            if self._batch.callers:
                raise StopLaunch

    def _call(self, cohort: ThreadGroup, step: Step, active: Indices, arguments: tuple[Numbers, ...]) -> None:
        """Run a recursive function to its end, with registers of its own. Any other is part of its caller."""
        batch, block = self._batch, step.block
        if len(batch.callers) == MAX_CALL_DEPTH:
            raise InputError(
                f"a function calls itself over {MAX_CALL_DEPTH} deep, which is the simulator's limit"
            )
        outer, self._registers = self._registers, Registers(self._program.zeros, batch.everyone)
        for register in (one.number for each in self._program.blocks[0].instructions for one in each.targets):
            self._registers.write(register, active, outer.read(register, active))
        self._assign(block.detail, active, arguments)
        assert block.location is not None
        batch.callers.append(
            (batch.in_full(block.location), block.successors[1].instructions[0].detail.caller)
        )
        self._drain(inner := ThreadGroup({step.successors[1]: active}))
        batch.callers.pop()
        cohort.cost, cohort.turns = cohort.cost + inner.cost, cohort.turns + inner.turns
        own = len(block.results) // 2
        results = tuple(self._registers.read(register.number, active) for register in block.results[own:])
        self._registers = outer
        self._assign(block.results[:own], active, results)
        self._add(cohort.pool, step.successors[0], active)

    # Loops.

    def _effort(self, cohort: ThreadGroup) -> Effort:
        cohort.changes += self._batch.changes - self._changes_before
        self._changes_before = self._batch.changes
        return Effort(cohort.turns, cohort.cost, cohort.changes)

    def _watch(self, cohort: ThreadGroup, loop: Loop) -> Watch:
        first = progress.next_review(progress.FIRST_REVIEW, self._batch.run.limit)
        cohort.watches[loop] = watch = Watch(self._effort(cohort), first)
        return watch

    def _turn(self, cohort: ThreadGroup, loop: Loop, header: int, active: Indices) -> None:
        watch = cohort.watches.get(loop) or self._watch(cohort, loop)
        turns = watch.turns = watch.turns + 1
        cohort.turns += 1
        if turns >= watch.next_review:
            active = self._review(cohort, loop, header, active)
        if loop.may_spin:
            gives_way = turns % SPINS_BEFORE_YIELDING == 0
        else:  # It may be waiting on a plain load.
            is_long = turns % LONG_LOOP == 1 and turns > 1 and loop.reads_memory and not watch.is_on_course
            gives_way = is_long and bool(cohort.pool or self._cohorts is not None)
        if gives_way and not self._batch.callers:
            self._note_idling(loop, watch, active)
            self._effort(cohort)
            self._later.append(cohort.part(header, active))
        else:
            self._add(cohort.pool, header, active)

    def _review(self, cohort: ThreadGroup, loop: Loop, header: int, active: Indices) -> Indices:
        """Stop the launch if a loop seems endless, and else return the threads that go on now."""
        batch, watch, size = self._batch, cohort.watches[loop], self._batch.run.grid.block_size
        held = (self._registers.read(each.number, active) for each in loop.state)
        state = (
            b"".join(np.broadcast_to(each, len(active)).tobytes() for each in held)
            if watch.turns > LONG_LOOP
            else b""
        )
        gaps = {each: progress.gap(self._tests.get(each)) for each in loop.exits}
        sight = Sight(watch.turns, self._effort(cohort), len(active), batch.changes, state, gaps)
        if reason := watch.review(loop, sight, batch.run.limit, size):
            self._stop(loop, watch, active, reason)
        is_long = watch.turns >= LONG_LOOP or 16 * (cohort.cost - watch.effort.cost) > batch.run.limit.turns
        is_suspect = is_long and len(watch.sights) == 3 and not (watch.is_on_course or loop.may_spin)
        scouts = active.searchsorted((active[0] // size + 1) * size)
        if not (is_suspect and self._scouts_left and scouts < len(active)) or batch.callers:
            return active
        # If the loop is endless, one block shows it as well as all of them, and sooner.
        self._scouts_left -= 1
        self._later.append(cohort.part(header, active[scouts:]))
        return active[:scouts]

    def _note_idling(self, loop: Loop, watch: Watch, active: Indices) -> None:
        """Stop a launch in which all that happens is that threads wait for each other."""
        now = self._batch.changes, self._collectives.exited
        if now != self._idle_since or watch.is_on_course or not loop.may_spin:
            self._idle_since, self._idle_rounds, self._idle_turns = now, 0, 0
        self._idle_rounds += 1
        self._idle_turns += SPINS_BEFORE_YIELDING * max(len(active), WARP_SIZE)
        is_long = self._idle_rounds > progress.FEWEST_TURNS * (1 + len(self._later))
        if is_long and self._idle_turns > self._batch.run.limit.turns:
            self._stop(loop, watch, active, "waits")

    def _stop(self, loop: Loop, watch: Watch, active: Indices, reason: str) -> None:
        self._batch.announce("stopped", loop.site, active, watch.turns, reason)
        raise StopLaunch
