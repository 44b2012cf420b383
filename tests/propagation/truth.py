"""Reference solutions that share no code and no method with the engines."""

import numpy as np
from scipy.special import jv


def seabed_wavenumber(medium, frequency):
    loss = medium.seabed_attenuation / (40 * np.pi * np.log10(np.e))
    return 2 * np.pi * frequency / medium.seabed_speed / (1 + 1j * loss)


def reflection(medium, grazing):
    """Rayleigh's plane-wave coefficient, for any complex angle near the real axis."""
    index = seabed_wavenumber(medium, 1.0) * medium.profile[-1, 1] / (2 * np.pi)
    water = medium.seabed_density / 1000 * np.sin(grazing)
    seabed = -1j * np.sqrt(np.cos(grazing) ** 2 - index**2)
    return (water - seabed) / (water + seabed)


def images(medium, frequency, orders=60):
    """H (receiver, frequency) of an isovelocity waveguide, by the method of images."""
    depth, speed = medium.profile[-1]
    order = np.arange(-orders, orders + 1)
    rows = []
    for z, r in zip(medium.depths, medium.ranges, strict=True):
        total = 0
        for sign in (1, -1):
            height = 2 * order * depth + sign * medium.source_depth - z
            path = np.hypot(r, height)
            seabed = reflection(medium, np.arctan(abs(height) / r) + 1e-12) ** abs(order)
            gain = sign * (-1.0) ** order * seabed / path
            total += np.exp(-2j * np.pi * np.outer(frequency, path) / speed) @ gain
        rows.append(total)
    return np.array(rows)


def wavenumber_integration(medium, frequency, layer=0.5):
    """H (receiver, frequency) over a flat seabed: the Hankel transform of the Green's function."""
    return np.array([_integrate(medium, f, layer) for f in frequency]).T


def _integrate(medium, frequency, layer):
    omega, offset = 2 * np.pi * frequency, 2 / medium.ranges.max()
    knee = 1.1 * omega / min(medium.slowest, medium.seabed_speed)
    taper = 40 / medium.ranges.min()
    t = np.arange(offset / 4, knee + taper, offset / 2)
    k = t + 1j * offset * np.tanh(t / offset / 2)
    weight = offset / 2 * (1 + 0.5j * (1 - np.tanh(t / offset / 2) ** 2))
    weight *= np.cos(np.pi / 2 * np.clip((t - knee) / taper, 0, 1)) ** 4

    wanted = np.append(medium.depths, medium.source_depth)
    nodes = np.unique([*np.arange(0, medium.deepest, layer), *medium.profile[:, 0], *wanted])

    def shoot(path, value, slope):
        """At each wanted depth: the solution's logarithm, and its logarithmic derivative."""
        scale, found = 0, {}
        for index, z in enumerate(path):
            if index:
                step, middle = z - path[index - 1], (z + path[index - 1]) / 2
                gamma = np.sqrt(k**2 - (omega / medium.speed(middle)) ** 2)
                grow = np.exp(gamma * step)
                cosh, sinh = (grow + 1 / grow) / 2, (grow - 1 / grow) / 2
                value, slope = (
                    value * cosh + slope * sinh / gamma,
                    value * gamma * sinh + slope * cosh,
                )
                size = abs(value) + abs(slope)
                value, slope, scale = value / size, slope / size, scale + np.log(size)
            if z in wanted:
                found[z] = (np.log(value) + scale, slope / value)
        return found

    down = shoot(nodes, 0 * k, 1 + 0 * k)
    decay = np.sqrt(k**2 - seabed_wavenumber(medium, frequency) ** 2)
    up = shoot(nodes[::-1], 1 + 0 * k, -decay * 1000 / medium.seabed_density)
    source = medium.source_depth
    at_source = 2 * k * weight / (down[source][1] - up[source][1])
    bessel = {r: jv(0, k * r) for r in np.unique(medium.ranges)}
    field = []
    for z, r in zip(medium.depths, medium.ranges, strict=True):
        side = down if z < source else up
        field.append(np.sum(at_source * np.exp(side[z][0] - side[source][0]) * bessel[r]))
    return field


def wedge(medium, frequency):
    """H (receiver, frequency) over one even upslope in isovelocity water.

    Every image of the source is a sum of plane waves, each reflected at its own angles (Deane and
    Buckingham's method). The sum is weighted for a point source with cylindrical spreading.
    """
    (_, near), (reach, far) = medium.bathymetry[[0, -1]]
    tilt = np.arctan((near - far) / reach)
    apex = near / np.tan(tilt)
    rows = []
    for f in frequency:
        k = 2 * np.pi * f / medium.profile[0, 1]
        row = []
        for z, r in zip(medium.depths, medium.ranges, strict=True):
            angle = np.linspace(-np.pi / 2, np.pi / 2, int(3 * k * (r + 2 * abs(apex))) + 2000)[
                1:-1
            ]
            total = 0
            for first_is_seabed in (True, False):
                # With the apex as origin, a reflection only turns a plane wave and scales it.
                gain = np.sqrt(np.cos(angle)) * np.exp(
                    1j * k * (-apex * np.cos(angle) + medium.source_depth * np.sin(angle))
                )
                heading, seabed = angle, first_is_seabed
                for bounce in range(int(min(np.pi / 2 / abs(tilt), 80))):
                    if bounce or first_is_seabed:
                        path = (r - apex) * np.cos(heading) + z * np.sin(heading)
                        total += np.sum(gain * np.exp(-1j * k * path))
                    if seabed:
                        grazing = heading + tilt
                        # Waves that never meet the seabed add nothing; fade them out.
                        fade = np.exp(-((np.minimum(grazing + 0.1, 0) / 0.1) ** 4))
                        gain, heading = (
                            gain * fade * reflection(medium, grazing),
                            -heading - 2 * tilt,
                        )
                    else:
                        gain, heading = -gain, -heading
                    seabed = not seabed
            row.append(total * (angle[1] - angle[0]) * np.sqrt(k / (2j * np.pi * r)))
        rows.append(row)
    return np.array(rows).T
