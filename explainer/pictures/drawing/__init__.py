"""Marks, and the two ways to show them. Nothing here knows of any one picture."""
