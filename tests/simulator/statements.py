"""Bodies of small kernels, some that numba compiles and some that it refuses. ` | ` starts a new line."""

import cmath
import enum
import math
import operator
import random
from typing import NamedTuple

import numba
import numpy as np
from numba import cuda, float32, float64, int8, int32, int64, uint8, uint32, uint64
from numba.cuda.random import xoroshiro128p_dtype, xoroshiro128p_normal_float64, xoroshiro128p_uniform_float32

WIDTH, TABLE, LIST, SHAPE = 4, np.array([10, 20, 30]), [1, 2], (2, 3)
BODY = np.dtype([("mass", "f4"), ("at", "f8", (3,)), ("id", "i2")], align=True)
BODY_TYPE = numba.from_dtype(BODY)


class Colour(enum.Enum):
    RED, GREEN = 1, 2


class Level(enum.IntEnum):
    LOW, HIGH = 0, 3


class Point(NamedTuple):
    x: float
    y: int


def plain(value):
    return value


@numba.njit
def twice(value):
    return 2 * value


@cuda.jit(device=True)
def clamp(value, low=0, high=2):
    return min(max(value, low), high)


@cuda.jit(device=True)
def both(value):
    return value, value > 1


@cuda.jit(device=True)
def fibonacci(n):
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)


@cuda.jit(device=True)
def maybe(value):
    if value > 1:
        return value
    return None


NAMES = {
    "for_the_cpu": numba.njit("float64(float64)")(lambda value: value),
    **{
        known.__name__: known
        for known in (cmath, math, operator, random, numba, xoroshiro128p_normal_float64)
    },
    **{str(type_): type_ for type_ in (float32, float64, int8, int32, int64, uint8, uint32, uint64)},
    "uniform": xoroshiro128p_uniform_float32,
    "cuda": cuda,
    **globals(),
}


def arguments():
    """Return a, i, m, c, r, s and o: floats, integers, a matrix, complex numbers, structs, generators, the output."""
    bodies = np.zeros(2, BODY)
    bodies["mass"], bodies["at"], bodies["id"] = (1.5, 2.5), np.arange(6).reshape(2, 3), (7, 8)
    return (
        np.array([1.5, -2.25, 3, 0.5]),
        np.array([2, 0, 3, 1]),
        np.arange(12.0).reshape(3, 4),
        np.array([1 + 2j, -0.5j]),
        bodies,
        np.array([(2**62 + 12345, 2**40 + 1)], xoroshiro128p_dtype),
        np.zeros(4),
    )


def kernel_of(statement):
    names = dict(NAMES)
    exec("def kernel(a, i, m, c, r, s, o):\n " + statement.replace(" | ", "\n "), names)
    return names["kernel"]


# These mean the same on a CPU, so numba.njit gives their values.
PORTABLE = """
x, y = a[0], a[1] | x, y = y, x | o[0] = x - y
p = Point(a[0], y=i[0]) | o[0] = p.x * p.y + p[0]
t = (1, 2) + (3,) | o[0] = t[i[0]] + len(t[1:])
o[0] = (i[0], i[1]) < (2, 1) | o[1] = i[0] in (1, 2) | o[2] = i[2] not in range(0, 9, 3)
k = Colour.RED if i[0] else Colour.GREEN | o[0] = k == Colour.RED | o[1] = k.value | o[2] = Level.HIGH + i[0]
for n, v in enumerate(a, 1): o[0] += n * v
for v, w in zip(a, i[1:]): o[0] += v * w
for row in m: o[0] += row[1]
for v in m.T.flat: o[0] = o[0] * 2 + v
for n in (1, 2, 4): o[0] += n
for n in range(9, i[1], -2): o[0] += n
o[0] = a[::-1][0] + a[1:3].size + m[1:, ::2][1, 1] + m[:, 1][2] + m[..., 0][1] + len(a[5:])
v = a if i[1] else o | v[0] = 4
v = a[1:] if i[0] else m[1] | o[0] = v[0]
o[1:3] = 2 | o[::3] = 1.0, 3.0
m[1] = 7 | m[:, 0] = -1
o[0] = a.sum() + m.sum() + i.sum() + m[:, 1].sum() | m[0].fill(3)
o[0] = m.reshape(2, 6)[1, 1] + m.reshape((-1,))[5] + m.T[3, 0]
o[0] = a.view(np.int32)[1]
o[0] = r[1].mass + r[0]["id"] + r[1].at[2] + r.at[1, 0] + r["mass"][0]
r[0].at[1] = 9 | r[1].id += 1 | r.mass[0] = 4
r[0] = r[1]
z = c[0] * c[1] + 2 | o[0], o[1], o[2] = z.real, z.imag, abs(z) | c[1] = z.conjugate() / c[0]
c[0] = cmath.exp(c[0]) + cmath.sqrt(c[1]) | o[0] = cmath.phase(c[1]) | c[1] = complex(a[0], 2) ** 2
o[0] = TABLE[i[0]] + len(TABLE) + SHAPE[1] + WIDTH
o[0] = twice(a[0]) + twice(i[0])
o[0] = round(a[0]) + round(a[1], 1) + int(a[1]) + float(i[0]) + abs(i[0] - 5) + bool(a[0])
o[0], o[1] = divmod(-7, i[0]) | o[2] = a[1] // 2 + a[1] % 2 | o[3] = pow(a[0], 3) + i[0] ** -1
o[0] = min(a[0], i[0], 3) + max(i[0], i[2]) + max((1.0, a[2]))
o[0] = math.hypot(a[0], a[1]) + math.atan2(a[0], 2) + math.erf(a[3]) + math.lgamma(a[2]) + math.pi + math.isnan(a[0])
o[0] = np.sin(a[0]) + np.maximum(a[0], a[1]) + np.float32(a[0]) + np.pi
np.cos(a, o)
o[0] = operator.add(a[0], 1) + np.iinfo(np.int32).max + np.finfo(np.float32).eps
o[0] = int8(i[0] * 100) + uint8(-i[0]) + (uint32(-i[0]) >> 1) + float32(0.1)
o[0] = 0 < i[0] < 3 and not i[1] or a[0] > 5
n = 0 | while True: |  n += 1 |  if n % 2: continue |  if n > 5: break | o[0] = n
for n in range(3): |  if i[n] > 5: break | else: o[0] = 1
def inner(v): return v + a[0] | o[0] = inner(2)
assert i[0] == 2, "two"
if i[1]: raise ValueError("no")
o[0] = sum(a) + max(a) + min(i) + (3.0 in a)
""".strip().splitlines()

# With what they leave in o[0], worked out by hand.
ONLY_ON_A_GPU = {
    "o[0] = clamp(a[2]) + clamp(i[2], high=9)": 5,
    "v, big = both(a[0]) | o[0] = v + big": 2.5,
    "o[0] = fibonacci(i[2] + 7)": 55,
    "v = maybe(a[0]) | if v is not None: o[0] = v": 1.5,
    "o[0] = math.floor(a[1]) / 2 + math.ceil(a[0])": 0.5,
    "o[0] = cuda.clz(int32(i[0])) + cuda.ffs(i[0]) + cuda.popc(-i[3])": 96,
    "o[0] = cuda.brev(uint32(i[3]))": 2**31,
    "o[0] = cuda.fma(a[0], a[2], 1.0) + cuda.selp(i[0] > 1, 1.0, 2.0) + cuda.cbrt(8.0)": 8.5,
    "o[0] = cuda.match_any_sync(1, i[0]) + cuda.match_all_sync(1, a[0])[1] + cuda.activemask()": 3,
    "t = cuda.local.array(SHAPE, a.dtype) | t[:] = 2 | o[0] = t.sum()": 12,
    "t = cuda.shared.array(WIDTH, np.dtype('f4')) | t.fill(0.5) | o[0] = t[3]": 0.5,
    "t = cuda.shared.array(2, BODY_TYPE) | t[1] = r[1] | o[0] = t[1].at[1]": 4,
    "o[0] = cuda.const.array_like(TABLE)[i[0]]": 30,
    "cuda.atomic.add(m, (1, 2), 1) | o[0] = cuda.atomic.max(m[1], 2, 0)": 7,
    "o[0] = uniform(s, 0) < 1 and abs(xoroshiro128p_normal_float64(s, 0)) < 9": 1,
    "cuda.threadfence() | cuda.nanosleep(5) | cuda.syncwarp() | o[0] = cuda.warpsize": 32,
    "x, y = cuda.gridsize(2) | o[0] = x + y + cuda.blockDim.z": 3,
    "print('a', a[0], i[0])": 0,
}

# With words that the refusal must have.
REFUSED = {
    "o[0] = plain(1)": "put @cuda.jit(device=True) above it",
    "o[0] = cuda.threadidx.x": "did you mean cuda.threadIdx?",
    "cuda.syncthread()": "did you mean cuda.syncthreads?",
    "o[0] = WIDHT": "did you mean WIDTH?",
    "o[0] = math.sqr(2)": "did you mean sqrt?",
    "o[0] = r[0].mas": "did you mean mass?",
    "o[0] = a.shap[0]": "did you mean shape?",
    "o[0] = a[i[0] / 2]": "the index is a float",
    "o[math.floor(a[0])] = 1": "the index is a float",
    "o[0] = a[0, 1]": "2 indices are too many",
    "o[0] = a[0][1]": "float64 cannot be indexed",
    "o[0] = a[i][0]": "cannot allocate",
    "o[0] = a": "cannot be stored",
    "o[:] = a": "assigning an array to a row or a slice",
    "o[:2] = 1, 2.5": "cannot be stored",
    "o[0] = c[0]": "complex128 cannot be",
    "o[0] = (a + 1)[0]": "an index is missing",
    "if a > 0: o[0] = 1": "an index is missing",
    "o[0] = a[0] & 1": "& does not work on float64 and int64",
    "o[0] = c[0] < c[1]": "< does not work",
    "TABLE[0] = 1": "read-only",
    "t = (1, 2) | t[0] = 3": "cannot be assigned to by index",
    "t = np.zeros(3) | o[0] = t[0]": "cannot allocate",
    "t = [1, 2] | o[0] = t[i[0]]": "cannot allocate",
    "o[0] = a.copy()[0]": "cannot allocate",
    "o[0] = LIST[i[1]]": "use a tuple or a NumPy array",
    "o[0] = sorted(a)[0]": "sorted cannot be called",
    "o[0] = np.sqrt(a[0])": "use math.sqrt",
    "o[0] = np.abs(a[0])": "use abs",
    "o[0] = a.max()": "has no max",
    "o[0] = random.random()": "numba.cuda.random",
    "o[0] = np.random.rand()": "numba.cuda.random",
    "for v in i[0]: o[0] = v": "cannot be looped over",
    "x, y = cuda.grid(1)": "unpack",
    "o[0] = cuda.grid(i[0])": "must be a constant",
    "o[0] = cuda.threadIdx": "cannot be stored",
    "t = cuda.shared.array(WIDTH + 1, int32) | t[0] = 1": "made of constants",
    "t = cuda.local.array(len(a), int32) | t[0] = 1": "made of constants",
    "t = cuda.shared.array(4) | t[0] = 1": "dtype",
    "cuda.atomic.add(o[0], 1)": "takes (array, index, value)",
    "cuda.atomic.add(m, 0, 1)": "cannot take the index",
    "cuda.atomic.exch(o, 0, 1)": "needs an array of int32",
    "cuda.atomic.add(c, 0, 1)": "needs an array of",
    "o[0] = cuda.shfl_sync(-1, uint8(i[0]), 0)": "cast it first",
    "o[0] = cuda.popc(c[0])": "cuda.popc cannot take complex128",
    "o[0] = clamp()": "missing a required argument: 'value'",
    "v = a if i[0] else 1 | o[0] = v[0]": "no type can hold both",
    "v = a if i[0] else i | o[0] = v[0]": "on another",
    "return a[0]": "cannot return a value",
    "o[0] = max(i[0] > 0, 2)": "max cannot take bool and int64",
    "o[0] = for_the_cpu(a[0])": "for the CPU only",
    "raise ValueError(i[0])": "only constants",
    "print(a)": "print in a kernel takes numbers",
    "o[0] = len({1: 2})": "cannot allocate",
    "import os": "numba cannot compile this",
}

# numba compiles these, and the simulator says that it cannot run them.
LACKING = [
    "o[0] = a.argmax()",
    "o[0] = cuda.libdevice.fadd_rz(float32(a[0]), float32(a[1]))",
    "o[0] = cuda.fp16.hadd(numba.types.float16(a[0]), numba.types.float16(a[2]))",
    "o[0] = cuda.float32x2(a[0], a[1]).y",
    "o[i] = 1",
]
