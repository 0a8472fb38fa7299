"""The checks that look at an instruction and its neighbours, and at no path."""
