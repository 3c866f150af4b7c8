"""Check a plan, or a whole port, against an independent oracle."""

from explainer.verify.fields import verify_plan
from explainer.verify.port import verify_port

__all__ = ["verify_plan", "verify_port"]
