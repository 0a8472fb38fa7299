"""What the assigner and the linter share: footprints, macros, flow and latencies."""
