"""How an affine form lies in a row of doubles.

The row says two things of a quantity v, for symbols εₛ in [−1, 1] that all rows of one evaluation share:

    row[LOW] ≤ v ≤ row[HIGH]        |v − row[CENTRE] − Σₛ row[FIRST + s]·εₛ| ≤ row[ERROR]

The centre and the coefficients are finite. The ends and the error may be infinite. Nothing is NaN.
"""

LOW = 0
HIGH = 1
CENTRE = 2
ERROR = 3
FIRST = 4
