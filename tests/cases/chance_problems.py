"""Small problems with laws, one for each rule of the claims about them."""

import tomllib
from decimal import Decimal

import numpy as np
from cases.logged_problems import problem_of
from oracles.exact_runs import Case

RNG = np.random.default_rng(5)
WALK = 'horizon = 3\nreward = "-abs(next.x)"\nstart.x = 0\nnext.x = "0.5*x + w"\n'
FREE = 'horizon = 3\nreward = "-abs(x)"\nstart.x = 0\n'
SURE = '[[expert]]\nname = "sure"\nnext.x = ["x - 4", "x + 4"]\n'
NOISE = '[[noise]]\nname = "n"\naround.x = "x"\n'
NORMAL = 'disturbance.w = { law = "normal", mean = 0, sd = 0.5, range = [-3, 3] }\n'
COIN = "disturbance.w = { values = [-1, 0, 2], probabilities = [0.3, 0.5, 0.2] }\n"
COUNTER = 'horizon = 4\nreward = "x - 1"\nstart.x = 0\nnext.x = "clip(x + w, -3, 3)"\n'

FAMILIES = {
    "normal": 'law = "normal", mean = 0.1, sd = "sqrt(0.5)"',
    "truncated": 'law = "normal", mean = 0, sd = 1, range = [0.3, "pi"]',
    "uniform": 'law = "uniform", range = [-0.7, 1.1]',
    "triangular": 'law = "triangular", mode = 0.3, range = [-1, 2]',
    "lognormal": 'law = "lognormal", mu = -0.5, sigma = 0.5, shift = -1, range = [-1, 6]',
    "exponential": 'law = "exponential", mean = 0.5, shift = -0.3, range = [-0.3, 7]',
    "gamma": 'law = "gamma", shape = 2.5, scale = 0.3, range = [0, 6]',
    "beta": 'law = "beta", a = 0.5, b = 0.7, scale = 2, shift = -0.9',
    "weibull": 'law = "weibull", shape = 1.5, range = [0, 5]',
    "student": 'law = "student_t", df = 3, scale = 0.5, range = [-8, 8]',
    "poisson": 'law = "poisson", mean = 1.5, range = [0, 9]',
    "binomial": 'law = "binomial", n = 5, p = "1/3"',
    "rough normal": 'law = "normal", mean = [-0.1, 0.1], sd = [0.5, 0.6], range = [-3, 2]',
    "rough binomial": 'law = "binomial", n = [4, 5], p = [0.2, 0.3]',
    "percentiles": "range = [-3, 3], percentiles = { 10 = [-1.5, -1], 50 = 0, 90 = [1, 1.2] }",
    "finite": 'values = [-1, 0.5, 2], probabilities = ["1/3", "1/2", "1/6"]',
    "intervals": "values = [-1, 0, 2], probabilities = [[0.2, 0.4], [0.3, 0.6], [0, 0.2]]",
    "moving": 'values = [-1, 1], probabilities = ["sigmoid(x)", "1 - sigmoid(x)"]',
    "moving intervals": 'values = [-1, 1], probabilities = [["0.3*(x > 0)", 0.6], [0.4, "1 - 0.1*step"]]',
}

STATED = {name: f"{WALK}disturbance.w = {{ {law} }}\n" for name, law in FAMILIES.items()} | {
    "stochastic policy": """
        horizon = 4
        integer = ["x", "slip"]
        reward = "-abs(x) - 0.1*abs(u)"
        start.x = [-1, 2]
        disturbance.slip = { values = [0, 1], probabilities = ["0.9 - 0.2*abs(u)", "0.1 + 0.2*abs(u)"] }
        disturbance.explore = { values = [0, 1], probabilities = ["1 - 1/(step + 2)", "1/(step + 2)"] }
        policy.u = "1 if explore == 1 else -sign(x)"
        next.x = "clip(x + u - slip, -4, 4)"
    """,
    "random start": """
        horizon = 3
        reward = "-x*x - y"
        assume = "y + z < 1.2"
        start.x = { law = "normal", mean = 0, sd = 1, range = [-2, 2] }
        start.y = [0, 1]
        start.z = { values = [0, 0.5] }
        next = { x = "0.5*x + z", y = "0.5*y", z = "z" }
    """,
    "random parameter": """
        horizon = 3
        reward = "x"
        start.x = { values = [0, 1], probabilities = [[0.2, 0.5], [0.5, 0.8]] }
        parameter.a = { law = "uniform", range = [0.2, 0.9] }
        parameter.b = { values = [-1, 1], probabilities = [0.25, 0.75] }
        next.x = "a*x + b"
    """,
    "adversary": WALK.replace("+ w", "+ w + v") + NORMAL + "disturbance.v = [-0.2, 0.3]\n",
    "range": WALK.replace('"0.5*x + w"', '["0.5*x + w - 0.1", "0.6*x + w + 0.3"]') + NORMAL,
    "two states": """
        horizon = 3
        reward = "-x*x - abs(v)"
        start = { x = [-0.2, 0.2], v = 0 }
        disturbance.a = { law = "normal", mean = 0, sd = 0.3, range = [-1, 1] }
        disturbance.b = { law = "exponential", mean = 1, range = [0, 3] }
        next = { x = "x + 0.3*v + a", v = "0.5*v - 0.4*sin(x) - b/3" }
    """,
    "network": WALK.replace("0.5*x", "net[0]")
    + NORMAL
    + 'networks.net = { file = "net.onnx", inputs = ["x"] }\n',
    "discount": f'discount = 0.9\nfinal_reward = "2*x"\n{COUNTER}{COIN}',
    "terminal": f'terminal = "x > 0.5"\nfinal_reward = "-x"\n{WALK}{NORMAL}',
    "whole": COUNTER + COIN,
    "least": f'return = "min"\nfinal_reward = "x"\ndiscount = 0.95\n{WALK}{NORMAL}',
    "greatest": f'return = "max"\nterminal = "x < -1"\n{COUNTER}{COIN}',
    "soft expert": FREE + SURE + '[[expert]]\nname = "soft"\nalpha = 0.9\nnext.x = ["x - 1", "x + 0.5"]\n',
}

X, Y = RNG.uniform(-2, 2, (2, 1200)).round(3)
W, V = RNG.normal(0, 0.4, (2, 1200)).round(3).clip(-2, 2)
SCALED = (W * (1 - (X > 0) / 2)).round(4)
RUN = np.arange(1200) // 4
STEPS = 'disturbance.w = { learn = "steps", range = [-3, 3] }\n'
PAIR = WALK.replace("+ w", "+ w - v") + STEPS + STEPS.replace(".w", ".v")
LOGGED = {
    "column": (WALK + STEPS.replace("range", "percentiles = { 50 = [-0.5, 0.5] }, range"), {"w": W}),
    "whole column": (f'integer = ["w"]\n{COUNTER}{STEPS}', {"w": np.round(2 * W).clip(-3, 3)}),
    "by": (WALK + STEPS.replace("range", 'by = "x > 0", range'), {"x": X, "w": SCALED}),
    "two columns": ("independent_draws = true\n" + PAIR, {"w": W, "v": V}),
    "blocks": (PAIR, {"w": W, "v": (W + V / 4).round(3)}),
    "episodes": (WALK + STEPS.replace("steps", "episodes"), {"run": RUN, "w": W}),
    "learned start": (
        WALK.replace("x = 0", 'x = { learn = "episodes", range = [-2, 2] }') + NORMAL,
        {"run": RUN, "x": X},
    ),
    "noise": (FREE + SURE + NOISE, {"x": X, "next_x": X + W}),
    "noise with a box": (FREE + SURE + NOISE + "alpha = 0.9\n", {"x": X, "next_x": X + W}),
    "noise by episodes": (
        FREE + SURE + NOISE + 'independent = "episodes"\n',
        {"run": RUN, "x": X, "next_x": X + W},
    ),
    "regimes": (
        FREE + SURE + NOISE + 'by = "x > 0"\nwhen = "x < 1.5"\n',
        {"x": X, "next_x": X + W - (X > 0) / 2},
    ),
    "smooth mean": (
        FREE + SURE + NOISE + "lipschitz.x = 0.2\ncell.x = 2\n",
        {"x": X, "next_x": X + W - np.sin(X) / 8},
    ),
    "linear mean": (
        FREE + SURE + NOISE + 'features = ["x", 1]\nweight_limit = 1\nsigma = 0.5\n',
        {"x": X, "next_x": X / 2 + W},
    ),
    "lipschitz": (
        'horizon = 3\nreward = "w - abs(x)"\nstart.x = 0\n'
        + NORMAL
        + '[lipschitz]\ntransition = 0.6\nnorm = "l2"\n',
        {"x": X[:8], "next_x": X[:8] / 2},
    ),
}


# How the log is used, where that is not by bands.
WAYS = {"blocks": "blocks"} | dict.fromkeys(["episodes", "learned start", "noise by episodes"], "episodes")


def chance_problem(name):
    if name == "network":
        layers = [
            (np.array([[1.0], [-0.7]]), np.array([0.1, 0.2]), "Relu"),
            (np.array([[0.5, -0.6]]), np.zeros(1), "Tanh"),
        ]
        return Case(tomllib.loads(STATED[name], parse_float=Decimal), {"net": layers}).load()
    return problem_of(*LOGGED[name]) if name in LOGGED else problem_of(STATED[name])
