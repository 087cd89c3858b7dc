"""Settings that turn scans into maps."""

from typing import Literal

from pydantic import Field

from adpipe.config.section import Section


class SegmentationConfig(Section):
    """Segmentation and normalisation of the baseline scan."""

    bias_cutoff_mm: float = Field(default=40.0, ge=20)
    """Half the shortest wavelength of the bias field. Too small, and the field absorbs real anatomy."""


class LongitudinalConfig(Section):
    """Change between the baseline and the follow-up."""

    method: Literal["ants", "gauss-newton"] = "ants"
    """ants is the paper's SyN; gauss-newton is adpipe's own symmetric registration, and faster."""

    mask_margin_mm: float = Field(default=4.0, ge=0, le=15)
    """How far the brain mask is dilated. Motion beyond it, of scalp and eyes, is ignored."""
