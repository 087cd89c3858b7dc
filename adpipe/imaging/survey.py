"""The little that a comparison of visits needs from a scan's segmentation, in a form that can be stored."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass

import numpy as np

from adpipe.geometry.volume import Grid, Volume
from adpipe.imaging.partial_volume import GM, WM
from adpipe.imaging.quality import Quality
from adpipe.imaging.segmentation import Cranium

_VOLUMES = ("tissues", "cavity", "log_gain")


def _in_bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(shares, 0, 1) * 255).astype("u1")


@dataclass(frozen=True)
class Survey:
    """Its volumes lie in the scan's own space. A stored survey gives the very results of a fresh one."""

    tissues: Volume
    """Two channels: the fractions of grey and of white matter, in 255ths."""
    cavity: Volume
    """The probability of lying inside the skull, in 255ths."""
    log_gain: Volume
    """Removes the shading of the conditioned scan."""
    white: float
    """White matter's brightness after that."""
    to_scan: np.ndarray
    """The affine from the template's space to the scan's."""
    stripped: bool
    quality: Quality

    @classmethod
    def of(cls, cranium: Cranium, quality: Quality) -> "Survey":
        to_scan = cranium.to_scan
        return cls(
            tissues=cranium.volume(_in_bytes(cranium.first_fractions[:, [GM, WM]])).moved(to_scan),
            cavity=cranium.cavity.with_data(_in_bytes(cranium.cavity.data)).moved(to_scan),
            log_gain=cranium.fit.log_gain.moved(to_scan),
            white=float(cranium.levels.wm),
            to_scan=to_scan,
            stripped=bool(cranium.fit.stripped),
            quality=Quality(*map(float, astuple(quality))),
        )

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.asarray(getattr(self, name)) for name in ("white", "to_scan", "stripped")}
        for name in _VOLUMES:
            arrays |= {name: getattr(self, name).data, f"{name}_affine": getattr(self, name).grid.affine}
        return arrays | {"quality": np.array(astuple(self.quality))}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Survey":
        """The inverse of `arrays`."""
        tissues, cavity, log_gain = (
            Volume(arrays[name], Grid(arrays[name].shape[:3], arrays[f"{name}_affine"])) for name in _VOLUMES
        )
        white, stripped, quality = float(arrays["white"]), bool(arrays["stripped"]), arrays["quality"].tolist()
        return cls(tissues, cavity, log_gain, white, arrays["to_scan"], stripped, Quality(*quality))
