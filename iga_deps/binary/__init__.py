"""Machine code: containers, SWSB field arrays and libiga64."""
