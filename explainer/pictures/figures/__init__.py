"""The diagrams, by topic, each as marks on a sheet. They draw results and compute none."""
