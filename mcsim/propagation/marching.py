"""The inner loop of the parabolic equation: one frequency, marched out in range."""

import numpy as np

from mcsim.arrays import Array
from mcsim.kernels import kernel
from mcsim.propagation.pade import POLES


@kernel
def march(
    spacing: float,
    water: Array,
    absorber: Array,
    seabed: complex,
    density: float,
    poles: Array,
    residues: Array,
    floors: Array,
    stops: Array,
    source: Array,
    nodes: Array,
    solves: Array,
) -> None:
    """Step the field over the water depth `floors[i]` for each i.

    Lengths are in units of 1/k₀; `water` (element, 2) and `seabed` are (k/k₀)² − 1. A step i with
    `stops[i]` ≥ 0 is a side branch: it takes two steps, writes their solves at `nodes[stop]` to
    `solves[stop]` (node, 2·pole), and leaves the field as it was. `source` is over nodes.
    """
    even = len(water)
    size = even + len(absorber)
    # The tridiagonal matrices of X = mass⁻¹·operator. Row i of `*_off` joins nodes i and i + 1.
    mass, mass_off = np.zeros(size + 1, np.complex128), np.zeros(size + 1, np.complex128)
    operator, operator_off = np.zeros_like(mass), np.zeros_like(mass)
    below_mass, below_operator = np.zeros_like(mass), np.zeros_like(mass)
    field, branch = np.zeros_like(mass), np.zeros_like(mass)
    weight = np.zeros(size + 1)
    pivot = np.zeros((size + 1, POLES), np.complex128)  # inverted
    ratio, solved = np.zeros_like(pivot), np.zeros_like(pivot)
    floor = -1.0
    for step in range(len(floors)):
        if floors[step] != floor:
            top = max(int(min(floor, floors[step]) / spacing), 0)
            floor = floors[step]
            for i in range(top, size):
                if i < even:
                    wet = min(max(floor / spacing - i, 0.0), 1.0)
                    stretched = wet + (1 - wet) * density
                    kink = wet / stretched  # the pressure is linear in ∫ρ dz
                    above, under = wet * spacing, (1 - wet) * spacing / density
                    stiffness = complex(1 / (spacing * stretched))
                    m0 = complex(above * (1 - kink / 2) + under * (1 - kink) / 2)
                    m1 = complex(above * kink / 2 + under * (1 + kink) / 2)
                    q0 = above * (1 - kink / 2) * water[i, 0] + under * (1 - kink) / 2 * seabed
                    q1 = above * kink / 2 * water[i, 1] + under * (1 + kink) / 2 * seabed
                    share = 1 / 12  # Numerov's, of fourth order
                else:
                    stiffness = 1 / (absorber[i - even] * density)
                    m0 = m1 = absorber[i - even] / (2 * density)
                    q0 = q1 = m0 * seabed
                    share = 1 / 4
                mass_off[i], operator_off[i] = share * (m0 + m1), share * (q0 + q1) + stiffness
                below_mass[i + 1], below_operator[i + 1] = m1 - mass_off[i], q1 - operator_off[i]
                mass[i] = below_mass[i] + m0 - mass_off[i]
                operator[i] = below_operator[i] + q0 - operator_off[i]
                if i == 0:
                    continue  # the pressure at the surface is zero
                if i < even:  # energy is conserved: p/√ρ carries over to the new seabed
                    new = (mass[i] + mass_off[i] + mass_off[i - 1]).real
                    field[i] = field[i] * np.sqrt(weight[i] / new) if step else source[i] / new
                    weight[i] = new
                for j in range(POLES):
                    up = operator_off[i - 1] - poles[j] * mass_off[i - 1]
                    d = operator[i] - poles[j] * mass[i] - up * ratio[i - 1, j]
                    pivot[i, j] = d.conjugate() * (1 / (d.real**2 + d.imag**2))
                    ratio[i, j] = (operator_off[i] - poles[j] * mass_off[i]) * pivot[i, j]

        stop, given = stops[step], field
        for half in range(1 if stop < 0 else 2):
            result = field if stop < 0 else branch
            for i in range(1, size):
                load = mass_off[i - 1] * given[i - 1] + mass[i] * given[i] + mass_off[i] * given[i + 1]
                load += 1e-150  # keeps clear of subnormal numbers, which are slow
                for j in range(POLES):
                    solved[i, j] = load - ratio[i - 1, j] * solved[i - 1, j]
            for i in range(size - 1, 0, -1):
                total = 0j
                for j in range(POLES):
                    solved[i, j] = solved[i, j] * pivot[i, j] - ratio[i, j] * solved[i + 1, j]
                    total += residues[j] * solved[i, j]
                result[i] = total
            given = result
            if stop >= 0:
                for n in range(nodes.shape[1]):
                    for j in range(POLES):
                        solves[stop, n, half * POLES + j] = solved[nodes[stop, n], j]
