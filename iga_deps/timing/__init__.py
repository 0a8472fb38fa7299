"""The one timing model: latencies, and a machine that can be stepped. It proves nothing."""
