"""Transformers from trials to features: CSP, the tangent space and Riemannian views."""
