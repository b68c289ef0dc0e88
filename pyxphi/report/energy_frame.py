"""The DataFrame of joules, which has more columns than a screen has room for."""

import pandas as pd

MAIN_COLUMNS = ("energy_j", "low_j", "high_j", "method", "source")
DETAIL_COLUMNS = (
    *("power_w", "self_energy_j", "self_low_j", "self_high_j", "self_method"),
    *("baseline_j", "dynamic_j", "dynamic_low_j", "dynamic_high_j", "gap_s", "split_equally"),
    *("joint_regions", "joint_energy_j", "joint_low_j", "joint_high_j", "reason", "remedy"),
)


class EnergyFrame(pd.DataFrame):
    """Shows the joules and their intervals, where pandas would show its first and last columns.

    Whatever is derived from it, or unpickled, is a plain DataFrame.
    """

    def __repr__(self) -> str:
        rows = {name: pd.get_option(f"display.{name}") for name in ("max_rows", "min_rows")}
        return f"{self._shown().to_string(**rows)}\n{self._remark()}"

    def __reduce__(self) -> tuple[type[pd.DataFrame], tuple[pd.DataFrame]]:
        return pd.DataFrame, (pd.DataFrame(self),)

    def _repr_html_(self) -> str:
        table = self._shown().to_html(max_rows=pd.get_option("display.max_rows"), notebook=True)
        return f"{table}<p>{self._remark()}</p>"

    def _shown(self) -> pd.DataFrame:
        return self.drop(columns=list(DETAIL_COLUMNS), errors="ignore")

    def _remark(self) -> str:
        return f"[{len(self)} rows; .columns lists all {len(self.columns)} columns]"
