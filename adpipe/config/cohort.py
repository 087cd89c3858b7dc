"""How inputs are read and visits paired."""

from typing import Literal

from pydantic import Field, model_validator

from adpipe.config.section import Section


class CohortConfig(Section):
    """How inputs are read and visits paired."""

    followup_months: float = Field(default=12.0, gt=0)
    """The follow-up is the scan nearest this long after the baseline."""

    min_followup_months: float = Field(default=6.0, ge=0)
    """A scan sooner than this after the baseline is not paired with it."""

    max_followup_months: float = Field(default=24.0, gt=0)
    """A scan later than this after the baseline is not paired with it."""

    max_visits: int | None = Field(default=None, ge=2)
    """The most scans of a person to measure: the pair, and then the earliest others. 2 is the pair; null is all."""

    pair_unlike_scans: bool = False
    """Compare visits that differ in field strength, scanner, sequence or gradient correction. That biases rates."""

    session_tolerance_months: float = Field(default=9.0, ge=0)
    """A visit may lie this far from the time that its name states, such as M12, before that counts as a mistake."""

    conversion_months: float = Field(default=36.0, gt=0)
    """The horizon of pMCI and sMCI: dementia within this long of the baseline scan is progression."""

    visit_tolerance_months: float = Field(default=3.0, ge=0)
    """For pMCI and sMCI, a diagnosis this close to the horizon, or to the follow-up scan, counts as made at it."""

    date_order: Literal["auto", "day-first", "month-first"] = "auto"
    """How to read 01/02/2020. auto lets the column's other dates decide, and stops if they do not."""

    cdr_half: Literal["AD", "MCI"] = "AD"
    """The diagnosis that a Clinical Dementia Rating of 0.5 gives in OASIS."""

    @model_validator(mode="after")
    def _window_is_open(self) -> "CohortConfig":
        if self.min_followup_months > self.max_followup_months:
            raise ValueError("min_followup_months is above max_followup_months, so no visit could be paired")
        return self
