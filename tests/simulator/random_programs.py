"""Seeded kernels of random arithmetic and control flow, over every type of number.

They keep clear of what compiled code leaves undefined: a shift past the width, and a float too large for its integer.
"""

import math
import random

import numba
import numpy as np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float32", "float64"]
TYPES = [*INTEGERS, *FLOATS, "bool_"]
THREADS, RESULTS = 64, 12


def columns(seed):
    """Return an array of each type, with its extremes and small numbers among random ones."""
    generator, arrays = np.random.default_rng(seed), []
    for name in TYPES:
        if name in INTEGERS:
            limits = np.iinfo(name)
            values = generator.integers(limits.min, limits.max, THREADS, name)
            values[:24] = np.array([limits.min, limits.max], name).repeat(2).tolist() + [0, 1, 2, 3, 7] * 4
            values[24:32] = generator.integers(-4, 4, 8).astype(name)
        else:
            values = (generator.normal(size=THREADS) * 50).round(2) * (generator.random(THREADS) < 0.7)
        arrays.append(generator.permutation(values.astype(getattr(np, name))))
    return arrays


class Writer:
    def __init__(self, seed):
        self.pick, self.variables = random.Random(seed).choice, []

    def integer(self, depth):
        pick = self.pick
        if depth == 0:
            return pick([f"v_{pick(INTEGERS)}"] * 5 + ["v_bool_", pick(["1", "3", "-2", "255", "2**33"])])
        one, other = self.integer(depth - 1), self.integer(pick(range(depth)))
        return pick(
            [
                *(f"({one} {operator} {other})" for operator in ["+", "-", "*", "&", "|", "^"]),
                f"({one} {pick(['//', '%'])} {pick(['3', '-7', 'uint8(5)', 'int32(9)', 'uint64(11)'])})",
                f"({one} {pick(['<<', '>>'])} (v_{pick(INTEGERS)} & 7))",
                f"({pick('-~+')}{pick(INTEGERS)}({one}))",
                f"{pick(INTEGERS)}({one})",
                f"abs(int32({one}))",
                f"int32(min(max({self.number(depth - 1)} * 1, -1e6), 1e6))",
                f"int64({self.test(depth - 1)})",
            ]
        )

    def number(self, depth):
        pick = self.pick
        if depth == 0:
            return pick([self.integer(0), f"v_{pick(FLOATS)}", f"v_{pick(FLOATS)}", "0.1", *self.variables])
        one, other = self.number(depth - 1), self.number(pick(range(depth)))
        return pick(
            [
                *(f"({one} {operator} {other})" for operator in "+-*"),
                f"({one} / {pick(['3', 'float32(7)', '0.3', 'uint8(9)'])})",
                f"{pick(['min', 'max'])}({one} * 1, {other} * 1)",
                f"({one} if {self.test(0)} else {other})",
                f"{pick(FLOATS)}({one})",
                f"math.sqrt(abs({pick(FLOATS)}({one})))",
                *[self.integer(depth)] * 4,
            ]
        )

    def test(self, depth):
        comparison = (
            f"{self.number(depth)} {self.pick(['<', '<=', '==', '!=', '>', '>='])} {self.number(depth)}"
        )
        return self.pick(
            [f"({comparison})", f"(not {comparison})", f"({comparison} {self.pick(['and', 'or'])} v_bool_)"]
        )

    def block(self, depth, in_a_loop=False):
        pick, lines = self.pick, []
        for _ in range(2):
            kind = pick(["assign", "if", "for", "while"] if depth else ["assign"])
            if kind == "assign":
                lines.append(f"{pick(self.variables)} = {self.number(1)}")
                continue
            turn = f"turn_{depth}"
            header = {
                "if": [f"if {self.test(0)}:"],
                "for": [f"for {turn} in range(v_uint8 % 5):"],
                "while": [f"{turn} = int64(v_int8)", f"while {turn} % 4:", f" {turn} += 1"],
            }[kind]
            lines += header + [f" {line}" for line in self.block(depth - 1, in_a_loop or kind != "if")]
            if kind == "if":
                lines += ["else:", " " + pick(["pass", "break", "continue"] if in_a_loop else ["pass"])]
        return lines


def program(seed, has_control_flow):
    """Return a function of (thread, floats, words, *columns), and its source. It fills one row of each output."""
    writer = Writer(seed)
    lines = [f"v_{name} = c_{name}[thread]" for name in TYPES]
    if has_control_flow:
        lines += [f"x{n} = {writer.number(0)}" for n in range(3)]
        writer.variables = ["x0", "x1", "x2"]
        lines += writer.block(3) + [f"floats[thread, {n}] = x{n}" for n in range(3)]
    else:
        for n in range(RESULTS):
            lines += [
                f"floats[thread, {n}] = {writer.number(3)}",
                f"words[thread, {n}] = {writer.integer(3)}",
            ]
    source = f"def body(thread, floats, words, {', '.join(f'c_{name}' for name in TYPES)}):\n " + "\n ".join(
        lines
    )
    names = {"math": math, **{name: getattr(numba, name) for name in TYPES}}
    exec(source, names)
    return names["body"], source


def outputs():
    return np.zeros((THREADS, RESULTS)), np.zeros((THREADS, RESULTS), np.int64)
