"""Drives an agent that speaks the Agent Client Protocol (ACP), for a job with `agent.vendor: acp`."""
