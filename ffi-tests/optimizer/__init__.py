"""A differential test of Enzyme's passes: random programs against StableHLO's interpreter."""
