"""Set up the machine that a choice and its options describe."""

from explainer.backends import own_stages, tuned_stages
from explainer.backends.choice import Choice, Options, refuse_a_long_simulation
from explainer.backends.device import Device
from explainer.backends.machine import Machine
from explainer.backends.simulated import Simulator
from explainer.base.simulator_options import STEP_LIMIT
from explainer.data.relation import Relations
from explainer.plan import WorkPlan, build_plan

ANSWER_UNIT = 1024
SIMULATED_ANSWER_THREADS = 32
# Enough for any sensible kernel's searches and scans.
TURNS_PER_ITEM = 200


def open_machine(backend: str, options: Options) -> Machine:
    """Return a machine with the options' threads, budget and kernels."""
    machine = Simulator(seed=options.seed) if backend == "simulator" else Device()
    machine.threads, machine.memory_budget = int(options.threads_per_block), int(options.memory_budget)
    if options.kernels == "tuned":
        machine.stages, machine.counts_without_scratch = tuned_stages.STAGES, True
    return machine


def plan_machine(choice: Choice, plan: WorkPlan, options: Options) -> Machine:
    """Return the machine to run a plan on, unless it is a simulator and the plan is beyond it."""
    if choice.backend != "cuda":
        refuse_a_long_simulation(plan, options.threads_per_block, choice.backend)
    machine = open_machine(choice.backend, options)
    if options.own_kernels:
        right = build_plan(plan.xy, plan.yz, plan.xz, plan.block_work_unit)
        machine.stages, machine.checks_stages = own_stages.stages(options.own_kernels, right), True
        if isinstance(machine, Simulator):
            machine.step_limit = STEP_LIMIT + TURNS_PER_ITEM * min(plan.block_work_unit, right.total_work)
    return machine


def answer_machine(choice: Choice, relations: Relations) -> tuple[Machine, int]:
    """Return the machine and the unit for an answer function. For a GPU, the host builds no plan."""
    if choice.backend == "cuda":
        return open_machine("cuda", Options(kernels="tuned")), ANSWER_UNIT
    plan = build_plan(*relations)
    options = Options(kernels="tuned", threads_per_block=SIMULATED_ANSWER_THREADS)
    return plan_machine(choice, plan, options), plan.block_work_unit
