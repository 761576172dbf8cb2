"""The default place and workspace: this machine, and the checkout itself."""
