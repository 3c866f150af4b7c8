"""Still figures and interactive explorers. Users import them from `explainer.viz`."""
