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
