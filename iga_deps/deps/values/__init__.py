"""The constants and bounds that registers hold, where a footprint depends on them."""
