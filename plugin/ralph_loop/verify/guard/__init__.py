"""The guard: checks that pass only because the tests changed prove nothing."""
