"""Run a batch: which threads go next, and when a loop has gone on too long."""

from collections import deque
from typing import Any, TypeAlias

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.engine.batch import Batch
from explainer.simulator.engine.collectives import Arrival, Collectives, Leaving
from explainer.simulator.engine.events import WARP, Indices, Numbers
from explainer.simulator.engine.registers import Registers
from explainer.simulator.frontend.program import Loop, Program, Step

Pool: TypeAlias = dict[int, Indices]
"""Threads that run in lockstep, by the step that they are at."""

# After this many turns, a while loop is under suspicion. It lets other threads go first, in case it waits for them.
# And each further turn counts as a whole warp's at least, since one thread's takes as long to simulate.
LONG_LOOP = 512
# One turn to try an atomic, and one more to see that it was in vain.
SPINS_BEFORE_YIELDING = 2
MAX_CALL_DEPTH = 200


class Stop(Exception):
    """Ends the launch early, after a finding."""


class Scheduler:
    """Runs all threads in lockstep. With `cohorts`, one cohort at a time runs until it must wait for others."""

    def __init__(self, program: Program, batch: Batch, cohorts: Indices | None = None) -> None:
        self._program, self._batch, self._cohorts = program, batch, cohorts
        self._registers = Registers(program.zeros, batch.everyone)
        self._collectives = Collectives(batch)
        self._later: deque[Pool] = deque()
        self._turns = [0] * len(program.steps)
        self._last_spin: dict[int, tuple[int, int]] = {}
        self._idle, self._scout_at, self._depth = 0, LONG_LOOP, 0
        # Turns are charged to blocks only when so many have passed that one block might be over the limit.
        self._charged = np.zeros(batch.block_count, np.int64)
        self._uncharged: list[list[Any]] = []
        self._headroom = min(batch.run.step_limit, 1 << 21)
        self._bounds = np.arange(batch.block_count + 1) * batch.run.grid.block_size

    def run(self) -> None:
        """Run every thread to its end."""
        prologue, everyone = self._program.steps[0], self._batch.everyone
        prologue.run(self._batch, everyone, self._registers)
        pool: Pool = {}
        self._start(pool, prologue.successors[0], everyone)
        while pool or self._later or self._collectives.waiting:
            self._drain(pool)
            self._resume(pool, self._collectives.retry())
            if not pool and self._later:
                pool = self._later.popleft()
            elif not pool and self._collectives.waiting:
                self._resume(pool, self._collectives.give_up())

    def _drain(self, pool: Pool) -> None:
        steps, batch, registers = self._program.steps, self._batch, self._registers
        count = 0
        while pool:
            number = min(pool)
            active, step = pool.pop(number), steps[number]
            end, count = step.end, count + 1
            if end == "turn":
                self._turn(pool, number, step, active)
                continue
            operands = step.run(batch, active, registers)
            if end == "branch":
                (condition,) = operands
                yes = np.count_nonzero(condition) if condition.ndim else len(active) if condition else 0
                if yes and yes < len(active):
                    self._add(pool, step.successors[0], active[condition])
                    self._add(pool, step.successors[1], active[~condition])
                else:
                    self._add(pool, step.successors[not yes], active)
            elif end == "jump":
                self._add(pool, step.successors[0], active)
            elif end == "enter":
                self._turns[step.detail] = 0
                self._add(pool, step.successors[0], active)
            elif end == "meet":
                site, operation = step.detail
                self._resume(pool, self._collectives.arrive(operation, Arrival(step, site, active, operands)))
            elif end == "call":
                self._call(pool, step, active, operands)
            elif end == "return":
                self._assign(step.results, active, operands)
            else:
                self._exit(step, active)
        batch.run.steps += count

    def _add(self, pool: Pool, number: int, active: Indices) -> None:
        if number in pool:
            everyone = self._batch.everyone
            if len(pool[number]) + len(active) == len(everyone):
                active = everyone
            else:
                active = np.concatenate([pool[number], active])
                active.sort(kind="stable")
        pool[number] = active

    def _start(self, pool: Pool, number: int, active: Indices) -> None:
        if self._cohorts is None:
            self._add(pool, number, active)
            return
        cohorts = self._cohorts[active]
        self._later += ({number: active[cohorts == cohort]} for cohort in np.unique(cohorts))

    def _resume(self, pool: Pool, leaving: Leaving) -> None:
        arrived: Pool = {}
        for arrival, results in leaving:
            self._assign(arrival.step.results, arrival.active, results)
            self._add(arrived, arrival.step.successors[0], arrival.active)
        for number, active in arrived.items():
            self._start(pool, number, active)

    def _assign(self, registers: Any, active: Indices, values: tuple[Numbers, ...]) -> None:
        for register, value in zip(registers, values, strict=True):
            self._registers.write(register, active, value)

    def _exit(self, step: Step, active: Indices) -> None:
        self._collectives.exit(active)
        if step.detail:
            site, kind, arguments = step.detail
            error = kind(*arguments)
            self._batch.run.raised = self._batch.run.raised or error
            self._batch.announce("fault", "kernel-error", site, active, f"{kind.__name__}: {error}")
            if self._depth:
                raise Stop

    def _call(self, pool: Pool, step: Step, active: Indices, arguments: tuple[Numbers, ...]) -> None:
        """Run a recursive function to its end, with registers of its own. Any other is part of its caller."""
        if self._depth == MAX_CALL_DEPTH:
            raise InputError(
                f"a function calls itself over {MAX_CALL_DEPTH} deep, which is the simulator's limit"
            )
        outer, self._registers = self._registers, Registers(self._program.zeros, self._batch.everyone)
        for register in self._program.launch_registers:
            self._registers.write(register, active, outer.read(register, active))
        self._assign([parameter.number for parameter in step.detail], active, arguments)
        self._depth += 1
        self._drain({step.successors[1]: active})
        self._depth -= 1
        results = tuple(
            self._registers.read(register, active) for register in step.results[len(step.results) // 2 :]
        )
        self._registers = outer
        self._assign(step.results[: len(results)], active, results)
        self._add(pool, step.successors[0], active)

    def _turn(self, pool: Pool, number: int, step: Step, active: Indices) -> None:
        loop, header = step.detail, step.successors[0]
        turns = self._turns[number] = self._turns[number] + 1
        if loop.may_spin and not self._depth:
            if turns % SPINS_BEFORE_YIELDING == 0:
                self._charge_a_spin(number, loop, active)
                self._later.append({header: active})
                return
        elif loop.must_end or turns < LONG_LOOP:
            self._charge(loop, active, 1)
        else:
            self._charge(loop, active, -(-WARP // len(active)))
            if turns >= self._scout_at and not self._depth:
                # If the loop is endless, one block shows it as well as all of them, and sooner.
                self._scout_at *= 8
                scouts = active.searchsorted(self._bounds[self._batch.threads.blocks[active[0]] + 1])
                if scouts < len(active):
                    self._later.append({header: active[scouts:]})
                    active = active[:scouts]
            elif (
                turns % LONG_LOOP == 1
                and loop.reads_memory
                and (pool or self._cohorts is not None)
                and not self._depth
            ):
                self._later.append({header: active})
                return
        self._add(pool, header, active)

    def _charge_a_spin(self, number: int, loop: Loop, active: Indices) -> None:
        """Waiting is free while threads get through, and counts against the whole launch while nothing changes."""
        before, self._last_spin[number] = self._last_spin.get(number), (len(active), self._batch.changes)
        self._idle = (
            self._idle + SPINS_BEFORE_YIELDING * max(len(active), WARP)
            if before == self._last_spin[number]
            else 0
        )
        if self._idle > self._batch.run.step_limit:
            self._stop(loop, active)
        if before is None or before[0] <= len(active):
            self._charge(
                loop,
                active,
                SPINS_BEFORE_YIELDING * (-(-WARP // len(active)) if self._turns[number] > LONG_LOOP else 1),
            )

    def _charge(self, loop: Loop, active: Indices, turns: int) -> None:
        if self._uncharged and self._uncharged[-1][0] is active:
            self._uncharged[-1][1] += turns
        else:
            self._uncharged.append([active, turns])
        self._headroom -= turns * len(active)
        if self._headroom >= 0:
            return
        for each, repeats in self._uncharged:
            ends = each.searchsorted(self._bounds)
            self._charged += (ends[1:] - ends[:-1]) * repeats
        self._uncharged.clear()
        self._headroom = min(self._batch.run.step_limit - int(self._charged.max()), 1 << 21)
        if self._headroom < 0:
            self._stop(loop, active[self._charged[self._batch.threads.blocks[active]].argmax() :])

    def _stop(self, loop: Loop, active: Indices) -> None:
        limit = self._batch.run.step_limit
        detail = (
            f"its block has used up its {limit:,} turns of loops. If this loop does end, raise step_limit="
        )
        self._batch.announce("fault", "step-limit", loop.site, active[:1], detail)
        raise Stop
