"""Constants that scripts/coefficients generates. Each dict is keyed by a float's width in bits."""
