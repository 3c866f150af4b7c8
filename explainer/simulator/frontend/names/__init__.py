"""Every name that a kernel can use, by topic: its signature, and the instructions that it becomes."""
