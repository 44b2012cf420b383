"""The equations of Xian et al., literally and in float64, for noise of unit variance."""

import numpy as np
from scipy.signal import get_window
from scipy.special import i0e, logsumexp


def stft(x, window=256, hop=128, taper="boxcar"):
    """Eq. 17."""
    i, b = np.arange(window), np.arange(window // 2 + 1)
    starts = range(0, x.shape[-1] - window + 1, hop)
    frames = np.stack([x[..., a : a + window] for a in starts], axis=-2)
    return (frames * get_window(taper, window)) @ np.exp(-2j * np.pi * np.outer(i, b) / window)


def matched_filter(x, y):
    return x @ y - y @ y / 2


def spectrogram_ratio(x, templates, window=256, hop=128, taper="boxcar"):
    """Eqs. 11-14."""
    noise = np.sum(get_window(taper, window) ** 2)
    s = np.abs(stft(x, window, hop, taper)) ** 2
    m = np.abs(stft(templates, window, hop, taper)) ** 2
    argument = 2 * np.sqrt(m * s) / noise
    ratios = (-m / noise + np.log(i0e(argument)) + argument).sum(axis=(1, 2))
    return logsumexp(ratios) - np.log(len(templates))


class DenseStftRatio:
    """Eqs. 20-26, with the covariance's eigendecomposition."""

    def __init__(self, length, **frames):
        self.frames = frames
        each_sample = self.vector(np.eye(length))
        eigenvalues, q = np.linalg.eigh(each_sample.T @ each_sample)
        kept = eigenvalues > 1e-12 * eigenvalues.max()
        self.inverse = (q[:, kept] / eigenvalues[kept]) @ q[:, kept].T

    def vector(self, x):
        flat = stft(x, **self.frames).reshape(*x.shape[:-1], -1)
        return np.concatenate([flat.real, flat.imag], axis=-1)

    def __call__(self, x, templates):
        data, means = self.vector(x), self.vector(templates)
        weighted = means @ self.inverse
        return logsumexp(weighted @ data - np.sum(weighted * means, axis=1) / 2) - np.log(
            len(means)
        )


def recognition_score(x, rate, segments, bandwidth, window=256, hop=128, taper="boxcar"):
    s = np.abs(stft(x, window, hop, taper)) ** 2
    frequencies = np.arange(window // 2 + 1) * rate / window
    kernel = []
    for start in range(0, round(sum(p["duration"] for p in segments) * rate) - window + 1, hop):
        t = (start + window / 2) / rate
        for piece in segments:
            if t < piece["duration"] - 1e-9:
                break
            t -= piece["duration"]
        offset = frequencies - (
            piece["start"] + t / piece["duration"] * (piece["end"] - piece["start"])
        )
        kernel.append((1 - offset**2 / bandwidth**2) * np.exp(-(offset**2) / (2 * bandwidth**2)))
    return max(
        np.sum(kernel * s[lag : lag + len(kernel)]) for lag in range(len(s) - len(kernel) + 1)
    )


def templates(ds, knowledge, draw, snr):
    name = {"matched": "received", "uncertain": "received_bank", "mean": "received_mean"}[knowledge]
    y = np.atleast_2d(ds[name].isel(draw=draw, missing_dims="ignore").values.astype(float))
    return y * np.sqrt(snr / np.sum(y**2, axis=1, keepdims=True))
