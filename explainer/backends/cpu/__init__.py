"""The join on CPU threads, compiled with numba. It gives the kernels' results, by methods that suit a CPU."""
