"""Decides which threads of a batch run next, and follows their branches, calls and loops.

The threads at the earliest step always go first. Steps are ordered so that threads that have diverged then wait for
each other and reconverge, as a warp's lanes do. Threads in a spin loop yield, so that others can make progress.
"""

from collections import deque
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from explainer.base.report import InputError
from explainer.simulator.engine import progress
from explainer.simulator.engine.batch import Batch
from explainer.simulator.engine.collectives import Collectives, Released
from explainer.simulator.engine.events import Indices, Plugin, StopLaunch
from explainer.simulator.engine.progress import LONG_LOOP, Checkpoint, LoopProgress, WorkDone
from explainer.simulator.engine.steps import CompiledStep, Registers, compile_steps
from explainer.simulator.frontend.ir import WARP_SIZE, BasicBlock, Loop, Numbers, Program, Register

# One iteration to try an atomic, and one more to see that it failed.
SPINS_BEFORE_YIELDING = 2
MAX_CALL_DEPTH = 200
# One block shows that a loop is infinite sooner than the whole batch does, so a block may run ahead this many times.
MAX_RUNS_AHEAD = 2


@dataclass
class ThreadGroup:
    """Threads that run in lockstep. `ready` maps the number of a step to the threads that are about to run it."""

    ready: dict[int, Indices]
    loops: dict[Loop, LoopProgress] = field(default_factory=dict)
    iterations: int = 0
    cost: int = 0
    changes: int = 0

    def split_off(self, number: int, active: Indices) -> "ThreadGroup":
        """Return a new group with the same history, in which the threads `active` are at step `number`."""
        loops = {loop: copy(status) for loop, status in self.loops.items()}
        return ThreadGroup({number: active}, loops, self.iterations, self.cost, self.changes)


class Scheduler:
    """Runs a batch as one thread group. Given each thread's group number, it runs one group at a time instead."""

    def __init__(self, program: Program, batch: Batch, group_numbers: Indices | None) -> None:
        self._program, self._batch, self._group_numbers = program, batch, group_numbers
        self._steps = compile_steps(program, any(plugin.wants_marks for plugin in batch.run.plugins))
        self._registers = Registers(program.zeros, batch.all_threads)
        self._collectives = Collectives(batch)
        self._queue: deque[ThreadGroup] = deque()
        self._exit_tests: dict[BasicBlock, tuple[Numbers, ...]] = {}
        self._counted_changes = 0  # The value of `batch.changes` when they were last added to a group.
        self._runs_ahead = 0
        self._idle_since, self._idle_yields, self._idle_steps = (0, 0), 0, 0

    def run(self) -> None:
        """Run every thread until it exits."""
        prologue, group = self._steps[0], ThreadGroup({})
        prologue.run(self._batch, self._batch.all_threads, self._registers)
        self._schedule(group, prologue.successors[0], self._batch.all_threads)
        while group.ready or self._queue or self._collectives.waiting:
            cost_before = group.cost
            self._run_group(group)
            self._batch.run.cost += group.cost - cost_before
            self._resume(group, self._collectives.retry())
            if not group.ready and self._queue:
                group, self._counted_changes = self._queue.popleft(), self._batch.changes
            elif not group.ready and self._collectives.waiting:
                self._resume(group, self._collectives.break_deadlock())

    def _run_group(self, group: ThreadGroup) -> None:
        """Run a group until each of its threads has exited, yielded or begun to wait."""
        steps, batch, registers, ready = self._steps, self._batch, self._registers, group.ready
        handlers = [plugin.step for plugin in batch.run.plugins if type(plugin).step is not Plugin.step]
        while ready:
            number = min(ready)
            active, step = ready.pop(number), steps[number]
            for handle in handlers:
                handle(number, active)
            run, end, successors, cost, block = step
            group.cost += cost
            if end == "back_edge":
                self._next_iteration(group, block.detail, successors[0], active)
                continue
            operands = run(batch, active, registers)
            if end == "branch":
                condition = operands[0]
                if len(operands) > 1:  # A loop's exit also gives the two numbers that it compared.
                    self._exit_tests[block] = operands
                if not condition.ndim:
                    self._add(ready, successors[0 if condition else 1], active)
                elif 0 < (taken := np.count_nonzero(condition)) < len(active):
                    self._add(ready, successors[0], active[condition])
                    self._add(ready, successors[1], active[~condition])
                else:
                    self._add(ready, successors[0 if taken else 1], active)
            elif end == "jump":
                self._add(ready, successors[0], active)
            elif end == "enter":  # Its detail is the loop's back edge.
                self._enter_loop(group, block.detail.detail)
                self._add(ready, successors[0], active)
            elif end == "collective":
                self._resume(group, self._collectives.arrive(step, active, operands))
            elif end == "call":
                self._call(group, step, active, operands)
            elif end == "return":
                self._assign(block.results, active, operands)
            else:
                self._leave_kernel(block, active)

    def _add(self, ready: dict[int, Indices], number: int, active: Indices) -> None:
        """Make threads ready to run step `number`, together with any that are already there."""
        if number in ready:
            if len(ready[number]) + len(active) == len(self._batch.all_threads):
                active = self._batch.all_threads
            else:
                active = np.concatenate([ready[number], active])
                active.sort(kind="stable")
        ready[number] = active

    def _schedule(self, group: ThreadGroup, number: int, active: Indices) -> None:
        """Add threads to the running group, or queue them in their own groups if there are group numbers."""
        if self._group_numbers is None or self._batch.callers:
            self._add(group.ready, number, active)
            return
        group_numbers = self._group_numbers[active]
        for group_number in np.unique(group_numbers):
            self._queue.append(group.split_off(number, active[group_numbers == group_number]))

    def _resume(self, group: ThreadGroup, released: Released) -> None:
        ready: dict[int, Indices] = {}
        for arrival, results in released:
            self._assign(arrival.step.block.results, arrival.active, results)
            self._add(ready, arrival.step.successors[0], arrival.active)
        for number, active in ready.items():
            self._schedule(group, number, active)

    def _assign(self, registers: tuple[Register, ...], active: Indices, values: tuple[Numbers, ...]) -> None:
        for register, value in zip(registers, values, strict=True):
            self._registers.write(register.number, active, value)

    def _leave_kernel(self, block: BasicBlock, active: Indices) -> None:
        self._collectives.exit(active)
        self._batch.notify("exit", active)
        if block.detail:
            site, error_type, arguments = block.detail
            error = error_type(*arguments)
            self._batch.run.raised = self._batch.run.raised or error
            self._batch.notify("raised", site, active, error)
            if self._batch.callers:
                raise StopLaunch

    def _call(self, group: ThreadGroup, step: CompiledStep, active: Indices, arguments: Numbers) -> None:
        """Run a recursive function until it returns, with registers of its own. All other functions are inlined."""
        batch, block, outer = self._batch, step.block, self._registers
        if len(batch.callers) == MAX_CALL_DEPTH:
            raise InputError(f"the kernel exceeds the simulator's limit of {MAX_CALL_DEPTH} recursive calls")
        inner = self._registers = Registers(self._program.zeros, batch.all_threads)
        for instruction in self._program.blocks[0].instructions:  # The callee needs the prologue's results.
            for register in instruction.targets:
                inner.write(register.number, active, outer.read(register.number, active))
        self._assign(block.detail, active, arguments)
        assert block.location is not None
        callee_frame = block.successors[1].instructions[0].detail
        batch.callers.append((batch.with_callers(block.location), callee_frame.caller))
        self._run_group(callee := ThreadGroup({step.successors[1]: active}))
        batch.callers.pop()
        group.cost += callee.cost
        group.iterations += callee.iterations
        self._registers = outer
        count = len(block.results) // 2  # The caller's registers for the result come before the callee's.
        for target, source in zip(block.results[:count], block.results[count:], strict=True):
            outer.write(target.number, active, inner.read(source.number, active))
        self._add(group.ready, step.successors[0], active)

    def _update_work(self, group: ThreadGroup) -> WorkDone:
        """Attribute the latest changes to memory to the running group, and return all that it has done."""
        group.changes += self._batch.changes - self._counted_changes
        self._counted_changes = self._batch.changes
        return WorkDone(group.iterations, group.cost, group.changes)

    def _enter_loop(self, group: ThreadGroup, loop: Loop) -> LoopProgress:
        first_check = self._batch.run.limit.next_check(progress.FIRST_CHECK)
        status = group.loops[loop] = LoopProgress(self._update_work(group), first_check)
        return status

    def _next_iteration(self, group: ThreadGroup, loop: Loop, header: int, active: Indices) -> None:
        """Send threads back to the `header` step of a loop, or queue them if they may be waiting for others."""
        status = group.loops.get(loop) or self._enter_loop(group, loop)
        iterations = status.iterations = status.iterations + 1
        group.iterations += 1
        if iterations >= status.next_check:
            self._check_loop(group, loop, active)
            active = self._run_one_block_ahead(group, loop, header, active)
        should_yield = False
        if loop.may_spin:
            should_yield = iterations % SPINS_BEFORE_YIELDING == 0
        elif iterations % LONG_LOOP == 1 and iterations > 1:  # It may be polling with an ordinary load.
            has_other_threads = bool(group.ready) or self._group_numbers is not None
            should_yield = loop.reads_memory and not status.is_converging and has_other_threads
        if should_yield and not self._batch.callers:
            self._check_for_livelock(loop, status, active)
            self._update_work(group)
            self._queue.append(group.split_off(header, active))
        else:
            self._add(group.ready, header, active)

    def _check_loop(self, group: ThreadGroup, loop: Loop, active: Indices) -> None:
        """Stop the launch if a loop seems to be infinite."""
        batch, status, state = self._batch, group.loops[loop], b""
        if status.iterations > LONG_LOOP:
            values = (self._registers.read(register.number, active) for register in loop.state)
            state = b"".join(np.broadcast_to(value, len(active)).tobytes() for value in values)
        distances = {exit_: progress.distance_to_exit(self._exit_tests.get(exit_)) for exit_ in loop.exits}
        work = self._update_work(group)
        now = Checkpoint(status.iterations, work, len(active), batch.changes, state, distances)
        if reason := status.check(loop, now, batch.run.limit, batch.run.grid.block_size):
            batch.notify("stopped", loop.site, active, status.iterations, reason)
            raise StopLaunch

    def _run_one_block_ahead(self, group: ThreadGroup, loop: Loop, header: int, active: Indices) -> Indices:
        """If a loop may be infinite, queue the threads of all blocks but the first. Return those that continue."""
        batch, status, block_size = self._batch, group.loops[loop], self._batch.run.grid.block_size
        is_expensive = group.cost - status.work_at_entry.cost > batch.run.limit.steps // 16
        is_long = len(status.checkpoints) == 3 and (status.iterations >= LONG_LOOP or is_expensive)
        may_be_infinite = is_long and not status.is_converging and not loop.may_spin
        count = active.searchsorted((active[0] // block_size + 1) * block_size)
        can_split = count < len(active) and not batch.callers
        if may_be_infinite and can_split and self._runs_ahead < MAX_RUNS_AHEAD:
            self._runs_ahead += 1
            self._queue.append(group.split_off(header, active[count:]))
            return active[:count]
        return active

    def _check_for_livelock(self, loop: Loop, status: LoopProgress, active: Indices) -> None:
        """Stop the launch if threads have spun up to the step limit while none has changed memory or exited."""
        now = self._batch.changes, self._collectives.exited
        if now != self._idle_since or status.is_converging or not loop.may_spin:
            self._idle_since, self._idle_yields, self._idle_steps = now, 0, 0
        self._idle_yields += 1
        self._idle_steps += SPINS_BEFORE_YIELDING * max(len(active), WARP_SIZE)
        all_groups_have_tried = self._idle_yields > progress.MIN_ITERATIONS * (1 + len(self._queue))
        if all_groups_have_tried and self._idle_steps > self._batch.run.limit.steps:
            self._batch.notify("stopped", loop.site, active, status.iterations, "waits")
            raise StopLaunch
