"""The report of one simulated launch of the join.

The simulator knows nothing about joins, so the labels that pictures show beside keys are added here.
"""

from dataclasses import dataclass, field, fields

from explainer.data.columns import Column
from explainer.simulator import Launch


@dataclass(frozen=True, repr=False)
class JoinLaunch(Launch):
    """A launch's report, with the label of each key if the relations have labels."""

    labels: Column | None = field(default=None, compare=False)


def with_labels(launch: Launch, labels: Column | None) -> JoinLaunch:
    """Return the same report with the labels added."""
    values = {attribute.name: getattr(launch, attribute.name) for attribute in fields(launch)}
    values["labels"] = labels
    return JoinLaunch(**values)
