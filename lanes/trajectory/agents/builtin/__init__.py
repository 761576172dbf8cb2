"""The command lines of the agents that Lanes knows without a plugin."""
