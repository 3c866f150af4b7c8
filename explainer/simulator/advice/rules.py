"""Apply every rule of advice to one launch."""

from explainer.simulator.advice import memory, precision, threads
from explainer.simulator.advice.items import Advice
from explainer.simulator.advice.profile import Profile, total

RULES = (
    precision.float64,
    threads.block_size,
    threads.grid_size,
    threads.divergence,
    memory.uncoalesced,
    memory.bank_conflicts,
    memory.reloads,
    memory.atomic_contention,
)
# A launch that reaches none of these sizes is a toy. A GPU finishes it in about the time that any launch takes.
MANY_THREADS, MANY_ACCESSES, MANY_OPERATIONS = 8192, 100_000, 2_000_000


def is_toy(profile: Profile) -> bool:
    """Return whether a launch is too small for its speed to matter."""
    accesses = total(profile.traffic(), "accesses")
    has_many_busy_threads = min(profile.threads, accesses) >= MANY_THREADS
    return not (
        has_many_busy_threads or accesses >= MANY_ACCESSES or profile.thread_operations >= MANY_OPERATIONS
    )


def advise(profile: Profile) -> list[Advice]:
    """Return the advice of every rule, whatever the size of the launch."""
    return [advice for rule in RULES for advice in rule(profile)]
