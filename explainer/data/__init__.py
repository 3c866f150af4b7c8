"""From a user's data to sorted u32 columns: Relation and Graph, and the plan's u32 form."""
