"""What people and CI servers get to see of a run."""
