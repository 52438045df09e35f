"""The exception for invalid input, and error formatting."""


class InputError(ValueError):
    """The `ValueError` for input that cannot give a valid result.

    The message names the cause, and the parameter that resolves it.

    Examples
    --------
    >>> from bcibroad import InputError, make_decoder
    >>> try:
    ...     make_decoder("csp+unknown")
    ... except InputError as error:
    ...     print("csp+unknown" in str(error))
    True
    """


def format_error(error: Exception) -> str:
    """Return a message for the user, with the exception's type only if it is unexpected."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, InputError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}"
