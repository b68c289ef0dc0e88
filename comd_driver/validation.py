"""The closing check: no atom lost, and the energy conserved."""

from dataclasses import dataclass

from comd_driver.simulation import State

# Verlet's error, and that of CoMD's interpolation, grow with the kinetic energy. Sound runs stay
# well under this, and an unstable one soon errs by as much as its kinetic energy.
_TOLERANCE_FLOOR_EV = 1e-3
_TOLERANCE_PER_KINETIC = 0.02


@dataclass(frozen=True)
class Validation:
    first: State
    last: State
    given_tolerance_ev: float | None

    @property
    def drift_ev(self) -> float:
        return self.last.total_ev - self.first.total_ev

    @property
    def tolerance_ev(self) -> float:
        if self.given_tolerance_ev is not None:
            return self.given_tolerance_ev
        kinetic_ev = max(self.first.kinetic_ev, self.last.kinetic_ev)
        return _TOLERANCE_FLOOR_EV + _TOLERANCE_PER_KINETIC * kinetic_ev

    @property
    def failure(self) -> str | None:
        if self.last.atoms != self.first.atoms:
            return f"validation failed: {self.first.atoms} atoms became {self.last.atoms}"
        if abs(self.drift_ev) > self.tolerance_ev:
            return (
                f"validation failed: by step {self.last.step} the total energy had drifted by "
                f"{self.drift_ev:.3g} eV/atom, past the tolerance of {self.tolerance_ev:.3g}; "
                "use a shorter time step (-D), or set --tolerance"
            )
        return None
