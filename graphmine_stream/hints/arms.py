"""Assigns visitors to the arms of the holdout experiment, by the bucket that sessions store."""

from enum import StrEnum

from graphmine_stream.datatypes.attributes import BUCKET_COUNT, compute_bucket


class Arm(StrEnum):
    """The values are the metric label `arm`."""

    TREATMENT = "hints"  # gets every tier
    HOLDOUT = "holdout"  # gets only the pointer-down tier
    UNKNOWN = "unknown"  # the visitor is unidentified, and gets every tier


def count_holdout_buckets(holdout: float) -> int:
    """Return the bucket below which a visitor is in the holdout, given `hints.holdout`.

    Raising `holdout` therefore moves no visitor out of the holdout.
    """
    return round(holdout * BUCKET_COUNT)


def assign_arm(visitor: int, holdout: float) -> Arm:
    """Return the arm of the visitor hash `visitor`, given `hints.holdout`."""
    is_held_out = compute_bucket(visitor) < count_holdout_buckets(holdout)
    return Arm.HOLDOUT if is_held_out else Arm.TREATMENT
