import numpy as np


def score(audio: np.ndarray, sample_rate: float) -> np.ndarray:
    """Undo the upcall's sweep, which leaves a tone near 100 Hz, and take the strongest line."""
    time = np.arange(audio.shape[1]) / sample_rate
    frequencies = np.arange(90, 101, 0.5)
    phase = 2 * np.pi * (np.outer(time, frequencies) + 16 * time[:, None] ** 3)
    power = (audio @ np.cos(phase)) ** 2 + (audio @ np.sin(phase)) ** 2
    return power.max(axis=1)
