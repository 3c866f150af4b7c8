"""Where a join runs: the one choice among a device, the simulator and the CPU, and each of them."""
