"""Places models on devices and hosts them in Ray actors."""
