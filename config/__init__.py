"""The built-in plans, installed as `harness_agent.config`."""
