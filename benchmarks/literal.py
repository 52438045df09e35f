"""The papers' algorithms as they are printed, one model at a time: the baselines for speed."""

import numpy as np

from bcibroad.reproduce.lpbls import iter_fixed_point_weights


def scale_to_range(columns, n_train, low):
    """Scale each column so that its first ``n_train`` rows span [low, 1]."""
    minimum, span = columns[:n_train].min(axis=0), np.ptp(columns[:n_train], axis=0)
    return low + (1 - low) * (columns - minimum) / np.where(span > 0, span, 1)


def fit_sparse_weights(codes, inputs):
    """Fifty ADMM steps on ½‖codes @ W - inputs‖² + 10⁻³‖W‖₁."""
    inverse = np.linalg.inv(codes.T @ codes + np.eye(codes.shape[1]))
    fitted = inverse @ codes.T @ inputs
    sparse, dual = np.zeros_like(fitted), np.zeros_like(fitted)
    for _ in range(50):
        proposal = fitted + inverse @ (sparse - dual) + dual
        sparse = np.sign(proposal) * np.maximum(np.abs(proposal) - 1e-3, 0)
        dual = proposal - sparse
    return sparse


def compute_broad_nodes(X_train, X_test, n_groups, group_size, n_enhancement, rng):
    """U = [Z, H] on the training rows, and on the test rows."""
    train = len(X_train)
    inputs = (np.vstack([X_train, X_test]) - X_train.mean(axis=0)) / X_train.std(axis=0)
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    groups = []
    for _ in range(n_groups):
        codes = inputs[:train] @ rng.uniform(-1, 1, (inputs.shape[1], group_size))
        weights = fit_sparse_weights(scale_to_range(codes, train, -1), inputs[:train])
        groups.append(scale_to_range(inputs @ weights.T, train, 0))
    features = np.hstack(groups)
    mixing = rng.uniform(-1, 1, (features.shape[1] + 1, n_enhancement))
    sums = features @ mixing[:-1] + mixing[-1]
    nodes = np.hstack([features, np.tanh(4 * sums / np.abs(sums[:train]).max(axis=0))])
    return nodes[:train], nodes[train:]


def compute_lpbls_outputs(X_train, y, X_test, n_groups, group_size, n_enhancement, p, alpha, rng):
    """Compute the test outputs at one point of the LP-BLS paper's grid."""
    train, test = compute_broad_nodes(X_train, X_test, n_groups, group_size, n_enhancement, rng)
    *_, weights = iter_fixed_point_weights(train, y, p, alpha, rng)
    return test @ weights


def compute_elm_outputs(X_train, y, X_test, n_hidden, alpha, rng):
    """Fit a regularized ELM by its normal equations, and compute its test outputs."""
    weights, bias = rng.uniform(-1, 1, (X_train.shape[1], n_hidden)), rng.uniform(-1, 1, n_hidden)
    train, test = (1 / (1 + np.exp(-X @ weights - bias)) for X in (X_train, X_test))
    return test @ np.linalg.solve(train.T @ train + alpha / 2 * np.eye(n_hidden), train.T @ y)
