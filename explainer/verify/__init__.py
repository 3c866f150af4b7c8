"""Check a plan against an independent oracle."""

from explainer.verify.fields import verify_plan

__all__ = ["verify_plan"]
