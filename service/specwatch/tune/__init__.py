"""`specwatch tune`: which k is fastest at each load, from a few launches and a prediction of the rest."""
