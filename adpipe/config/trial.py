"""The trial whose size is estimated."""

from pydantic import Field, NonNegativeFloat, field_validator

from adpipe.config.section import Section


class TrialConfig(Section):
    """The trial for which `adpipe stats` gives the people needed in each arm."""

    slowing: float = Field(default=0.25, gt=0, le=1)
    """The share of the rate that the treatment removes."""

    power: float = Field(default=0.8, ge=0.5, lt=1)
    """The chance that the trial finds that slowing."""

    alpha: float = Field(default=0.05, gt=0, le=0.5)
    """The level of its two-sided test."""

    visit_months: tuple[NonNegativeFloat, ...] = ()
    """When the trial scans, such as [0, 12]. Empty takes the visits of the group's median person in this study."""

    @field_validator("visit_months")
    @classmethod
    def _span_some_time(cls, months: tuple[float, ...]) -> tuple[float, ...]:
        if months and (len(months) < 2 or len(set(months)) < len(months)):
            raise ValueError("give two or more different times, such as [0, 12]")
        return tuple(sorted(months))
