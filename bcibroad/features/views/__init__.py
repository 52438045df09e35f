"""The views of Riemannian broad learning, one a module."""
