"""Building firmware, and reading finished builds."""
