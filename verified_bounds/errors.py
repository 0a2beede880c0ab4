"""The errors that users see."""


class InputError(ValueError):
    """Bad input. The message names the file, key or row, the cause and the remedy."""


class UnreadableCertificate(InputError):
    """A file that is not a certificate this release can read. That says nothing about its claim."""


class UnsafeArithmetic(InputError):
    """The processor is not rounding to nearest with gradual underflow, so no bound would be sound."""
