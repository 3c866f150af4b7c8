"""The simulated device's attributes. Its limits are those that launches are held to, and the rest are made up."""

from explainer.simulator.frontend.ir import WARP_SIZE
from explainer.simulator.host import resources

# Each has its name in the driver's CU_DEVICE_ATTRIBUTE_ list. Any other in that list is 0: the device lacks it.
ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 7,
    "COMPUTE_CAPABILITY_MINOR": 5,
    "WARP_SIZE": WARP_SIZE,
    "MULTIPROCESSOR_COUNT": 4,  # Programs size their grids by it.
    "MAX_THREADS_PER_BLOCK": resources.MAX_BLOCK_THREADS,
    "MAX_THREADS_PER_MULTI_PROCESSOR": resources.MAX_BLOCK_THREADS,
    "MAX_THREADS_PER_MULTIPROCESSOR": resources.MAX_BLOCK_THREADS,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": resources.RESIDENT_BLOCKS,
    **{f"MAX_BLOCK_DIM_{axis}": most for axis, most in zip("XYZ", resources.MAX_BLOCK, strict=True)},
    **{f"MAX_GRID_DIM_{axis}": most for axis, most in zip("XYZ", resources.MAX_GRID, strict=True)},
    "MAX_SHARED_MEMORY_PER_BLOCK": resources.MAX_BYTES["shared"],
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": resources.MAX_BYTES["shared"],
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 64 * 1024,
    "TOTAL_CONSTANT_MEMORY": resources.MAX_BYTES["constant"],
    "MAX_REGISTERS_PER_BLOCK": 65_536,
    "MAX_REGISTERS_PER_MULTIPROCESSOR": 65_536,
    "L2_CACHE_SIZE": 4 << 20,
    "MAX_PITCH": 2**31 - 1,
    "CLOCK_RATE": 1_000_000,
    "MEMORY_CLOCK_RATE": 1_000_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 256,
    "ASYNC_ENGINE_COUNT": 2,
    "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 32,
    "TEXTURE_ALIGNMENT": 512,
    "SURFACE_ALIGNMENT": 512,
    "TEXTURE_PITCH_ALIGNMENT": 32,
    "CAN_MAP_HOST_MEMORY": 1,
    "CONCURRENT_KERNELS": 1,
    "CONCURRENT_MANAGED_ACCESS": 1,
    "COOPERATIVE_LAUNCH": 1,
    "GLOBAL_L1_CACHE_SUPPORTED": 1,
    "GPU_OVERLAP": 1,
    "LOCAL_L1_CACHE_SUPPORTED": 1,
    "MANAGED_MEMORY": 1,
    "UNIFIED_ADDRESSING": 1,
}
CUDA_VERSION = (12, 0)
