"""The places where a join can run (the GPU, the simulator and the CPU), and the choice among them."""
