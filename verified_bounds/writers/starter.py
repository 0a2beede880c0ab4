"""The file that `verified-bounds new` writes."""

PLAIN_STARTER = """\
# A starter problem. It runs as it is: replace its parts with your own.
# Formulas have Python's syntax, and may use abs, min, max, clip, sqrt, exp, log, sin, cos, `a if c else b` and more.
title = "Keep a room at 20 degrees"

# The return is the sum of this many rewards.
horizon = 24
reward = "-abs(temperature - 20) - 0.1*heat"
# discount = 0.99
# terminal = "temperature > 30"    # the step at which this holds is paid, and is the last
# return = "min"                   # the least reward, or "max", instead of the sum

# Every state variable, and where it may start: a value or [low, high].
[start]
temperature = [17, 19]

# Every action, as a formula of the state.
[policy]
heat = "clip(1 + 0.8*(20 - temperature), 0, 3)"

# Unknown, but the same for a whole run.
[parameter]
leak = [0.08, 0.1]

# Unknown, and chosen anew at each step. A random one has a law, as in { law = "normal", mean = 8, sd = 2 }.
[disturbance]
outside = [5, 12]

# Names for constants and formulas.
[define]
loss = "leak*(temperature - outside)"

# The next state: a formula, or [low, high] formulas.
[next]
temperature = "temperature + heat - loss"

# Ranges that hold where `when` does. All knowledge of the next state is intersected.
# [[expert]]
# name = "a warm room gains at most a degree"
# when = "temperature > 22"
# next.temperature = ["temperature - 3", "temperature + 1"]

# A trained policy: read its outputs in [policy] as actor[0], actor[1] and so on.
# [networks]
# actor = { file = "policy.onnx", inputs = ["temperature"] }

# To learn from logged runs, begin again with: verified-bounds new --log FILE
"""
