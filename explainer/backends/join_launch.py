"""The simulator knows nothing about joins, so the labels that pictures show for keys are added to its report here."""

from dataclasses import dataclass, field

from explainer.data.columns import Column
from explainer.simulator import Launch


@dataclass(frozen=True, repr=False)
class JoinLaunch(Launch):
    """The report of one simulated launch of the join, with the label of each key if the relations have labels."""

    labels: Column | None = field(default=None, compare=False)
