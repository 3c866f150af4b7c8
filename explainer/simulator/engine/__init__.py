"""The engine runs a translated kernel for many threads at once, and reports what they do to plugins (events.py)."""
