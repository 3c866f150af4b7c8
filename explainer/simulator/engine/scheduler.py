"""Run a batch: which lanes go next, and when a loop has gone on too long."""

from collections import deque
from typing import Any, TypeAlias

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.engine.batch import Batch
from explainer.simulator.engine.collectives import Leaving, Meetings, Party
from explainer.simulator.engine.events import WARP, Lanes, Numbers
from explainer.simulator.engine.registers import Registers
from explainer.simulator.frontend.program import Loop, Program, Step

Pool: TypeAlias = dict[int, Lanes]
"""Lanes that run in lockstep, by the step that they are at."""

# After this many turns, a while loop is under suspicion. It lets other lanes go first, in case it waits for them.
# And each further turn counts as a whole warp's at least, since one lane's takes as long to simulate.
LONG_LOOP = 512
# One turn to try an atomic, and one more to see that it was in vain.
SPINS_BEFORE_YIELDING = 2
MAX_CALL_DEPTH = 200


class Stop(Exception):
    """Ends the launch early, after a finding."""


class Scheduler:
    """Runs all lanes in lockstep. With `cohorts`, one cohort at a time runs until it must wait for others."""

    def __init__(self, program: Program, batch: Batch, cohorts: Lanes | None = None) -> None:
        self._program, self._batch, self._cohorts = program, batch, cohorts
        self._registers = Registers(program.zeros, batch.everyone)
        self._meetings = Meetings(batch)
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
        """Run every lane to its end."""
        prologue, everyone = self._program.steps[0], self._batch.everyone
        prologue.run(self._batch, everyone, self._registers)
        pool: Pool = {}
        self._start(pool, prologue.successors[0], everyone)
        while pool or self._later or self._meetings.waiting:
            self._drain(pool)
            self._resume(pool, self._meetings.retry())
            if not pool and self._later:
                pool = self._later.popleft()
            elif not pool and self._meetings.waiting:
                self._resume(pool, self._meetings.give_up())

    def _drain(self, pool: Pool) -> None:
        steps, batch, registers = self._program.steps, self._batch, self._registers
        count = 0
        while pool:
            number = min(pool)
            lanes, step = pool.pop(number), steps[number]
            end, count = step.end, count + 1
            if end == "turn":
                self._turn(pool, number, step, lanes)
                continue
            operands = step.run(batch, lanes, registers)
            if end == "branch":
                (condition,) = operands
                yes = np.count_nonzero(condition) if condition.ndim else len(lanes) if condition else 0
                if yes and yes < len(lanes):
                    self._add(pool, step.successors[0], lanes[condition])
                    self._add(pool, step.successors[1], lanes[~condition])
                else:
                    self._add(pool, step.successors[not yes], lanes)
            elif end == "jump":
                self._add(pool, step.successors[0], lanes)
            elif end == "enter":
                self._turns[step.detail] = 0
                self._add(pool, step.successors[0], lanes)
            elif end == "meet":
                site, operation = step.detail
                self._resume(pool, self._meetings.arrive(operation, Party(step, site, lanes, operands)))
            elif end == "call":
                self._call(pool, step, lanes, operands)
            elif end == "return":
                self._assign(step.results, lanes, operands)
            else:
                self._exit(step, lanes)
        batch.run.steps += count

    def _add(self, pool: Pool, number: int, lanes: Lanes) -> None:
        if number in pool:
            everyone = self._batch.everyone
            if len(pool[number]) + len(lanes) == len(everyone):
                lanes = everyone
            else:
                lanes = np.concatenate([pool[number], lanes])
                lanes.sort(kind="stable")
        pool[number] = lanes

    def _start(self, pool: Pool, number: int, lanes: Lanes) -> None:
        if self._cohorts is None:
            self._add(pool, number, lanes)
            return
        cohorts = self._cohorts[lanes]
        self._later += ({number: lanes[cohorts == cohort]} for cohort in np.unique(cohorts))

    def _resume(self, pool: Pool, leaving: Leaving) -> None:
        arrived: Pool = {}
        for party, results in leaving:
            self._assign(party.step.results, party.lanes, results)
            self._add(arrived, party.step.successors[0], party.lanes)
        for number, lanes in arrived.items():
            self._start(pool, number, lanes)

    def _assign(self, registers: Any, lanes: Lanes, values: tuple[Numbers, ...]) -> None:
        for register, value in zip(registers, values, strict=True):
            self._registers.write(register, lanes, value)

    def _exit(self, step: Step, lanes: Lanes) -> None:
        self._meetings.exit(lanes)
        if step.detail:
            site, kind, arguments = step.detail
            error = kind(*arguments)
            self._batch.run.raised = self._batch.run.raised or error
            self._batch.announce("fault", "kernel-error", site, lanes, f"{kind.__name__}: {error}")
            if self._depth:
                raise Stop

    def _call(self, pool: Pool, step: Step, lanes: Lanes, arguments: tuple[Numbers, ...]) -> None:
        """Run a recursive function to its end, with registers of its own. Any other is part of its caller."""
        if self._depth == MAX_CALL_DEPTH:
            raise InputError(
                f"a function calls itself over {MAX_CALL_DEPTH} deep, which is the simulator's limit"
            )
        outer, self._registers = self._registers, Registers(self._program.zeros, self._batch.everyone)
        for register in self._program.launch_registers:
            self._registers.write(register, lanes, outer.read(register, lanes))
        self._assign([parameter.number for parameter in step.detail], lanes, arguments)
        self._depth += 1
        self._drain({step.successors[1]: lanes})
        self._depth -= 1
        results = tuple(
            self._registers.read(register, lanes) for register in step.results[len(step.results) // 2 :]
        )
        self._registers = outer
        self._assign(step.results[: len(results)], lanes, results)
        self._add(pool, step.successors[0], lanes)

    def _turn(self, pool: Pool, number: int, step: Step, lanes: Lanes) -> None:
        loop, header = step.detail, step.successors[0]
        turns = self._turns[number] = self._turns[number] + 1
        if loop.may_spin and not self._depth:
            if turns % SPINS_BEFORE_YIELDING == 0:
                self._charge_a_spin(number, loop, lanes)
                self._later.append({header: lanes})
                return
        elif loop.must_end or turns < LONG_LOOP:
            self._charge(loop, lanes, 1)
        else:
            self._charge(loop, lanes, -(-WARP // len(lanes)))
            if turns >= self._scout_at and not self._depth:
                # If the loop is endless, one block shows it as well as all of them, and sooner.
                self._scout_at *= 8
                scouts = lanes.searchsorted(self._bounds[self._batch.threads.blocks[lanes[0]] + 1])
                if scouts < len(lanes):
                    self._later.append({header: lanes[scouts:]})
                    lanes = lanes[:scouts]
            elif (
                turns % LONG_LOOP == 1
                and loop.reads_memory
                and (pool or self._cohorts is not None)
                and not self._depth
            ):
                self._later.append({header: lanes})
                return
        self._add(pool, header, lanes)

    def _charge_a_spin(self, number: int, loop: Loop, lanes: Lanes) -> None:
        """Waiting is free while lanes get through, and counts against the whole launch while nothing changes."""
        before, self._last_spin[number] = self._last_spin.get(number), (len(lanes), self._batch.changes)
        self._idle = (
            self._idle + SPINS_BEFORE_YIELDING * max(len(lanes), WARP)
            if before == self._last_spin[number]
            else 0
        )
        if self._idle > self._batch.run.step_limit:
            self._stop(loop, lanes)
        if before is None or before[0] <= len(lanes):
            self._charge(
                loop,
                lanes,
                SPINS_BEFORE_YIELDING * (-(-WARP // len(lanes)) if self._turns[number] > LONG_LOOP else 1),
            )

    def _charge(self, loop: Loop, lanes: Lanes, turns: int) -> None:
        if self._uncharged and self._uncharged[-1][0] is lanes:
            self._uncharged[-1][1] += turns
        else:
            self._uncharged.append([lanes, turns])
        self._headroom -= turns * len(lanes)
        if self._headroom >= 0:
            return
        for each, repeats in self._uncharged:
            ends = each.searchsorted(self._bounds)
            self._charged += (ends[1:] - ends[:-1]) * repeats
        self._uncharged.clear()
        self._headroom = min(self._batch.run.step_limit - int(self._charged.max()), 1 << 21)
        if self._headroom < 0:
            self._stop(loop, lanes[self._charged[self._batch.threads.blocks[lanes]].argmax() :])

    def _stop(self, loop: Loop, lanes: Lanes) -> None:
        limit = self._batch.run.step_limit
        detail = (
            f"its block has used up its {limit:,} turns of loops. If this loop does end, raise step_limit="
        )
        self._batch.announce("fault", "step-limit", loop.site, lanes[:1], detail)
        raise Stop
