"""The monitor of a requirement: helper states, and a reward whose least value over the steps is the margin."""
