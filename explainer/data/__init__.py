"""Turn a user's data into the sorted u32 columns that the kernels read: Relation, Graph and the plan's struct."""
