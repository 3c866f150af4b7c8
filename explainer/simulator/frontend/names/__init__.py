"""Every operator, function and variable that a kernel can use, by topic.

Each module has a dict, `NAMES`, from a full name to a `Builtin`, and `table.py` joins them. An entry has two halves:
a type rule, which `inference.py` calls, and a function that emits instructions, which `translate.py` calls. So in

    "cuda.cbrt": pure(np.cbrt, signature(float32, float32), signature(float64, float64))

the type rule picks one of two signatures, and the call becomes one `compute` instruction that runs np.cbrt. The
functions here run once, at compile time. Only those that they pass to `builder.compute` run on the threads' data.
"""
