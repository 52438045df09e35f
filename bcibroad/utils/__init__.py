"""Array types, errors, atomic writes and text formatting."""
