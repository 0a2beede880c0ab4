"""A walk whose one disturbance has a law, and a law of every form."""

STEPS = 'horizon = 4\nreward = "x"\n[start]\nx = 0\n[next]\nx = "x + w"\n[disturbance]\n'
LAWS = [
    'law = "normal", mean = 0, sd = "sqrt(0.001)"',
    'law = "normal", mean = [-1, 1], sd = [1, 2], range = [-inf, 8]',
    'law = "uniform", range = ["-pi", "pi"]',
    'law = "triangular", mode = [1, 2], range = [0, 3]',
    'law = "lognormal", mu = "log(2)", sigma = 0.5, shift = "-pi", range = ["-sqrt(2)", inf]',
    'law = "exponential", rate = [2, 3]',
    'law = "gamma", shape = 2, scale = 0.1, range = [-5, 5]',
    'law = "beta", alpha = 2, beta = 3, shift = "pi", scale = 2',
    'law = "weibull", shape = 1.5',
    'law = "student_t", df = 3, scale = 2',
    'law = "poisson", mean = 5',
    'law = "binomial", n = [4, 6], p = "1/3"',
    'values = [2, -1, 2], probabilities = ["1/3", "1/3", "1/3"]',
    "values = [0, 1], probabilities = [[0.3, 0.4], [0.5, 0.8]]",
    'values = [0, 1], probabilities = ["sigmoid(x)", "1 - sigmoid(x)"]',
    'range = [0, 40], percentiles = { 10 = [3, 5], 50 = 9, 99.9 = 30, "100/3" = 7 }',
    'percentiles = { "0.5%" = -3 }',
]


def walk(law):
    """Its law is on line 8."""
    return f"{STEPS}w = {{ {law} }}\n"


# Tables of precise laws with a density, most of whose mass lies within a few units of 0.
DENSITIES = [
    {"law": "normal", "mean": 0, "sd": "1/2"},
    {"law": "normal", "mean": "0.3", "sd": 2, "range": ["-0.7", 1]},
    {"law": "normal", "mean": "1/8", "sd": "0.01"},
    {"law": "normal", "mean": -4, "sd": 1, "range": [0, float("inf")]},
    {"law": "uniform", "range": [-1, "1/2"]},
    {"law": "uniform", "range": ["0.1", "0.13"]},
    {"law": "triangular", "range": [-1, 2], "mode": "0.1"},
    {"law": "triangular", "range": ["-0.3", 1], "mode": 1},
    {"law": "triangular", "range": [0, "1.1"], "mode": 0},
    {"law": "lognormal", "mu": -1, "sigma": "3/2", "shift": "-0.3"},
    {"law": "lognormal", "mu": 0, "sigma": "0.2", "range": ["0.9", 2]},
    {"law": "exponential", "mean": "0.7", "shift": "-1/3"},
    {"law": "gamma", "shape": "0.2", "scale": 2, "shift": "-0.1"},
    {"law": "gamma", "shape": 30, "scale": "0.05", "range": [1, 2]},
    {"law": "beta", "a": "0.4", "b": "0.3", "scale": "1.3", "shift": "-0.6"},
    {"law": "beta", "a": "0.3", "b": "1.7"},
    {"law": "beta", "a": 20, "b": 3, "range": ["0.7", "0.99"]},
    {"law": "weibull", "shape": "0.6", "shift": "0.05"},
    {"law": "weibull", "shape": 9, "scale": "0.8"},
    {"law": "student_t", "df": 1, "scale": "0.3", "shift": "0.1"},
    {"law": "student_t", "df": "0.4", "range": [-2, 3]},
    {"law": "student_t", "df": 50},
]
