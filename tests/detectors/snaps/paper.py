"""The shrimp paper's chain, equation by equation in float64, with the documented restarts."""

import numpy as np
from scipy.linalg import toeplitz


def log_density(model, spectrum, variance):
    """Eqs. 9-10, 11-12 and 13-14."""
    real, imaginary = abs(spectrum.real), abs(spectrum.imag)
    if model == "gaussian":
        return -np.log(np.pi * variance) - abs(spectrum) ** 2 / variance
    if model == "laplace":
        return -np.log(variance) - 2 * (real + imaginary) / np.sqrt(variance)
    poles = np.sqrt(np.maximum(real * imaginary, 1e-300))  # the end bins are real; this cancels
    factor = np.sqrt(6) / (8 * np.pi * np.sqrt(variance) * poles)
    return np.log(factor) - np.sqrt(3) * (real + imaginary) / (np.sqrt(2) * np.sqrt(variance))


def log_ratio(model, spectrum, noise, xi_floor=-25):
    """Eq. 15, with λ_s by spectral subtraction."""
    signal = np.maximum(abs(spectrum) ** 2 - noise, 10 ** (xi_floor / 10) * noise)
    return log_density(model, spectrum, noise + signal) - log_density(model, spectrum, noise)


def residuals(y, length, order=20):
    """Eq. 3."""
    y = np.concatenate([np.full(order, y[0]), y]).astype(float)
    for start in range(order, len(y) - length + 1, length):
        n = np.arange(start, start + length)
        tapered = y[n] * np.sin(np.pi * np.arange(1, length + 1) / (length + 1)) ** 2
        r = np.array([tapered[lag:] @ tapered[: length - lag] for lag in range(order + 1)])
        a = np.linalg.solve(toeplitz(r[:-1]) + 1e-9 * r[0] * np.eye(order), r[1:])
        yield y[n] - sum(a[lag - 1] * y[n - lag] for lag in range(1, order + 1))


def floor_of(residual):
    parts = np.split(residual, np.arange(1, 8) * len(residual) // 8)
    return np.median([np.mean(part**2) for part in parts])


def spectra_and_noise(y, length, order=20, alpha_s=0.8, alpha_d=0.95, delta=5, window=100):
    """E(k, m) and λ_v(k, m), for frames of 10 ms."""
    noise = None
    for m, residual in enumerate(residuals(y, length, order)):
        spectrum, floor = np.fft.rfft(residual), length * floor_of(residual)
        if noise is None or (m < 100 and not 1 / 1.5 < floor / noise.mean() < 1.5):
            noise = smooth = minimum = temporary = np.full(len(spectrum), floor)
            presence, since = 0, 0
        yield spectrum, noise
        power, since = abs(spectrum) ** 2, since + 1
        across = np.convolve(np.pad(power, 1, "reflect"), [0.25, 0.5, 0.25], "valid")
        smooth = alpha_s * smooth + (1 - alpha_s) * across
        if since % window:
            minimum, temporary = np.minimum(minimum, smooth), np.minimum(temporary, smooth)
        else:
            minimum, temporary = np.minimum(temporary, smooth), smooth
        presence = 0.2 * presence + 0.8 * (smooth / minimum > delta)
        alpha = alpha_d + (1 - alpha_d) * presence
        noise = alpha * noise + (1 - alpha) * power


def ratio_scores(model, y, length, xi_floor=-25, **settings):
    """Eq. 21."""
    chain = spectra_and_noise(y, length, **settings)
    return np.array([log_ratio(model, *pair, xi_floor).mean() for pair in chain])


def cfar_scores(y, length, cells=20, guard=2):
    frames = list(residuals(y, length))
    power, scores = np.mean(np.square(frames), axis=1), []
    for m, frame in enumerate(frames):
        reference = power[max(m - guard - cells, 0) : max(m - guard, 0)]
        noise = reference.mean() if len(reference) else 0
        scores.append(power[m] / (max(noise, floor_of(frame)) if m < 100 else noise))
    return 10 * np.log10(scores)
