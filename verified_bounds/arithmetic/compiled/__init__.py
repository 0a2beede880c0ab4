"""How numeric code is compiled and run: Numba's settings, vectors and threads."""
