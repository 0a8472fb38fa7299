"""The instructions that compute: arithmetic, logic, math and `dpas`."""
